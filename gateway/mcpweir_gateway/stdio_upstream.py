"""A server that runs as a child process: one for each user, or one for all."""

import asyncio
import contextlib
import fcntl
from pathlib import Path

from mcpweir_core.client import handshake
from mcpweir_core.client.connection import Connection, Reply, Route, ServerError
from mcpweir_core.client.legacy_server import LegacyServer
from mcpweir_core.client.listing import EVERY_CAPABILITY
from mcpweir_core.client.stdio import Program
from mcpweir_core.encoding import digest
from mcpweir_core.sandbox.grants import Sandbox
from mcpweir_core.wire.eras import Era
from mcpweir_core.wire.messages import META_CAPABILITIES, Json, RpcRequest, member, without
from mcpweir_gateway.client import Client
from mcpweir_gateway.links import Key, Link
from mcpweir_gateway.settings import UpstreamSettings
from mcpweir_gateway.upstream import Upstream

_LOCK_ATTEMPTS = 50


class StdioUpstream(Upstream):
    def __init__(
        self,
        name: str,
        settings: UpstreamSettings,
        working_folder: Path,
        state_folder: Path,
        sandbox: Sandbox | None,
    ) -> None:
        super().__init__(name, settings, settings.max_processes)
        self._working_folder = working_folder.absolute()
        self._state_folder = state_folder.absolute() / name.lower()
        self._sandbox = sandbox
        self._is_only_legacy = False

    async def home_of(self, client: Client, *, is_legacy: bool) -> str:
        return self.name  # so one worker counts all its processes

    async def link(self, client: Client, capabilities: Json) -> Link:
        key = self._lasting_key(client)
        return await self._links.get(
            key, client.caller, lambda _: self._start(key.user, bool(client.session))
        )

    async def request(self, client: Client, request: RpcRequest, route: Route) -> Reply:
        # A client's roots would name folders on this machine, and some servers grant access to those.
        meta = request.params["_meta"] | {META_CAPABILITIES: without(request.capabilities, "roots")}
        params = request.params | {"_meta": meta}
        if answers := member(params, "inputResponses"):
            params["inputResponses"] = {
                key: each for key, each in answers.items() if "roots" not in member(each)
            }
        return await super().request(client, request._replace(params=params), route)

    def _lasting_key(self, client: Client) -> Key:
        return Key("" if self._settings.shared else client.caller.id)

    def note_failure(self) -> None:
        self._is_only_legacy = False

    async def _start(self, user: str, is_for_legacy_client: bool) -> Connection:
        settings = self._settings
        order: list[Era] = (
            ["legacy", "modern"] if is_for_legacy_client or self._is_only_legacy else ["modern", "legacy"]
        )
        if settings.era != "auto":
            order = [settings.era]
        # A shared process could not say whom its questions are for.
        capabilities = (
            without(EVERY_CAPABILITY, "elicitation", "sampling") if settings.shared else EVERY_CAPABILITY
        )
        program = self._program(user)
        # The process inherits the lock, so one that outlives a killed gateway gets no rival for its files.
        with program.stderr_path.with_name("owner").open() as lock:
            await _wait_for_lock(lock.fileno())
            program = program._replace(inherited_files=[lock.fileno()])
            try:
                connection = await handshake.start_process(
                    program, settings.timeout, order, capabilities, is_shared=settings.shared
                )
            except ServerError as error:
                error.cause = ". ".join(filter(None, (error.cause, error.advice)))
                raise
        if order[0] == "modern" and isinstance(connection, LegacyServer):
            self._is_only_legacy = True  # which spares the next process the probe
        return connection

    def _program(self, user: str) -> Program:
        folder = self._state_folder / (digest(user)[:32] if user else "shared")
        home, state, scratch = (folder / name for name in ("home", "state", "tmp"))
        try:
            for path in (self._state_folder.parent, self._state_folder, folder, home, state, scratch):
                path.mkdir(mode=0o700, exist_ok=True)
            (folder / "owner").write_text(f"{user}\n", encoding="utf-8")
        except OSError as error:
            raise ServerError("could not be started", cause=str(error)) from None

        def filled(value: str) -> str:
            return value.replace("{state}", str(state))

        environment = {name: filled(value) for name, value in self._settings.environment.items()}
        return Program(
            [filled(word) for word in self._settings.command or ()],
            {"HOME": str(home), "TMPDIR": str(scratch), **environment},
            self._working_folder,
            folder / "stderr.log",
            sandbox=self._sandbox,
            own_folders=(home, state, scratch),
        )


async def _wait_for_lock(file: int) -> None:
    for _ in range(_LOCK_ATTEMPTS):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await asyncio.sleep(0.1)
    raise ServerError("has an earlier process for this user, which is still running", 503)
