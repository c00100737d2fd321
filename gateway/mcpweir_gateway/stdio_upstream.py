"""A server that runs as a child process: one for each user, or one for all."""

from pathlib import Path

from mcpweir_core.client import handshake
from mcpweir_core.client.connection import Connection, Reply, Route, ServerError
from mcpweir_core.client.legacy_server import LegacyServer
from mcpweir_core.client.stdio import Program
from mcpweir_core.encoding import digest
from mcpweir_core.wire.messages import META_CAPABILITIES, Json, RpcRequest, member, without
from mcpweir_gateway.catalog import EVERY_CAPABILITY
from mcpweir_gateway.client import Client
from mcpweir_gateway.links import Key, Link
from mcpweir_gateway.settings import UpstreamSettings
from mcpweir_gateway.upstream import Upstream


class StdioUpstream(Upstream):
    def __init__(
        self, name: str, settings: UpstreamSettings, working_folder: Path, state_folder: Path
    ) -> None:
        super().__init__(name, settings, settings.max_processes)
        self._working_folder = working_folder.absolute()
        self._state_folder = state_folder.absolute() / name.lower()
        self._era = None if settings.era == "auto" else settings.era

    async def home_of(self, client: Client, *, is_legacy: bool) -> str:
        return self.name  # so one worker counts all its processes

    async def link(self, client: Client, capabilities: Json) -> Link:
        key = Key("" if self._settings.shared else client.caller.id)
        return await self._links.get(key, client.caller, lambda _: self._start(key.user))

    async def request(self, client: Client, request: RpcRequest, route: Route) -> Reply:
        # A client's roots would name folders on this machine, and some servers grant access to those.
        meta = request.params["_meta"] | {META_CAPABILITIES: without(request.capabilities, "roots")}
        params = request.params | {"_meta": meta}
        if answers := member(params, "inputResponses"):
            params["inputResponses"] = {
                key: each for key, each in answers.items() if "roots" not in member(each)
            }
        return await super().request(client, request._replace(params=params), route)

    def note_failure(self) -> None:
        self._era = None if self._settings.era == "auto" else self._settings.era

    async def _start(self, user: str) -> Connection:
        settings = self._settings
        # A shared process could not say whom its questions are for.
        capabilities = (
            without(EVERY_CAPABILITY, "elicitation", "sampling") if settings.shared else EVERY_CAPABILITY
        )
        connection = await handshake.start_process(
            self._program(user), settings.timeout, self._era, capabilities, is_shared=settings.shared
        )
        if isinstance(connection, LegacyServer):
            self._era = "legacy"  # which spares the next process the probe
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

        def filled(value: str | bool) -> str:
            return value.replace("{state}", str(state)) if isinstance(value, str) else str(value).lower()

        environment = {name: filled(value) for name, value in self._settings.env.items()}
        return Program(
            [filled(word) for word in self._settings.command or ()],
            {"HOME": str(home), "TMPDIR": str(scratch), **environment},
            self._working_folder,
            folder / "stderr.log",
        )
