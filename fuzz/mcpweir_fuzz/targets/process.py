"""A stdio server. Each fresh state is a new process, in a scratch folder and with a bare environment."""

import asyncio
import contextlib
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcpweir_core.client import handshake
from mcpweir_core.client.command_line import SCRIPTS, label_of
from mcpweir_core.client.connection import Connection, ServerError
from mcpweir_core.client.legacy_server import LegacyServer
from mcpweir_core.client.scratch import scratch_program
from mcpweir_core.concurrency import Tasks
from mcpweir_core.errors import OperatorError
from mcpweir_core.redaction import Secrets
from mcpweir_core.sandbox.grants import Sandbox
from mcpweir_core.text import visible
from mcpweir_core.wire.eras import Era
from mcpweir_fuzz.targets.target import CAPABILITIES

_START_SECONDS = 120  # npx and uvx may have to download it
_SPARES = 2


class ProcessTarget:
    is_process = can_restart = can_reset = True

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        secrets: Secrets,
        sandbox: Sandbox | None,
    ) -> None:
        # Only the program and its script are looked for here. Any other path would expose real data.
        self._command = [_found_here(word, is_program=not index) for index, word in enumerate(command)]
        self._environment = environment
        self.label = label_of(command)
        self.sandbox = sandbox
        self._secrets = secrets
        self._scratch = tempfile.TemporaryDirectory(prefix="mcpweir-fuzz-", ignore_cleanup_errors=True)
        self._eras: list[Era] = ["modern", "legacy"]
        self._tasks = Tasks()
        self._spares: list[tuple[Process, asyncio.Task[None]]] = []
        self._processes: set[Process] = set()
        self._started = 0

    async def fresh(self) -> "Process":
        """Once fresh state has been needed twice, the next processes start while this one is in use."""
        self._start_spares(1)
        process, starting = self._spares.pop(0)
        await starting
        try:
            await process.connection(0)
        except ServerError as error:
            said = visible(self._secrets.redacted(await process.last_words() or error.cause)[-600:], 600)
            advice = "It runs in an empty folder with a bare environment: give full paths, and --env."
            advice = "\n".join(filter(None, (self._secrets.redacted(error.advice), advice)))
            raise OperatorError(f"The server {error}{said and f': {said}'}\n{advice}") from None
        self._start_spares(min(self._started - 1, _SPARES))
        return process

    async def close(self) -> None:
        for _, starting in self._spares:
            starting.cancel()
        await asyncio.gather(*(each.stop() for each in self._processes))
        await self._tasks.finish(5)
        self._scratch.cleanup()

    async def connect(self, folder: Path) -> Connection:
        cache = Path(self._scratch.name, "cache")
        program = scratch_program(self._command, self._environment, folder, cache, self.sandbox)
        connection = await handshake.start_process(program, _START_SECONDS, self._eras, CAPABILITIES)
        if isinstance(connection, LegacyServer):
            self._eras = ["legacy"]
        return connection

    def discard(self, process: "Process") -> None:
        async def remove() -> None:
            await process.stop()
            self._processes.discard(process)
            await asyncio.to_thread(shutil.rmtree, process.root, ignore_errors=True)

        self._tasks.start(remove())

    def _start_spares(self, count: int) -> None:
        while len(self._spares) < count:
            self._started += 1
            process = Process(self, Path(self._scratch.name).resolve() / str(self._started))
            self._processes.add(process)
            self._spares.append((process, self._tasks.start(process.restart())))


class Process:
    def __init__(self, target: ProcessTarget, root: Path) -> None:
        self.root = root
        self.folder = f"{root}/state/"
        self._target = target
        self._connection: Connection | None = None
        self._failure = ServerError("was stopped")
        self._size_at_start: int | None = None

    @property
    def stored_bytes(self) -> int:
        return max(self._size() - (self._size_at_start or 0), 0)

    async def connection(self, who: int) -> Connection:
        if self._connection is None:
            raise self._failure
        return self._connection

    async def is_alive(self) -> bool:
        return self._connection is not None and self._connection.is_open

    async def last_words(self) -> str:
        await self.stop()
        with contextlib.suppress(OSError):
            return (self.root / "stderr").read_text(errors="replace").strip()
        return ""

    async def restart(self) -> None:
        """A server that no longer starts is a result, which the next call will show."""
        await self.stop()
        try:
            self._connection = await self._target.connect(self.root)
        except ServerError as error:
            self._connection, self._failure = None, error
        self._size_at_start = self._size() if self._size_at_start is None else self._size_at_start

    async def stop(self) -> None:
        if self._connection:
            await self._connection.close()

    async def close(self) -> None:
        self._target.discard(self)

    def _size(self) -> int:
        size = 0
        for path in self.root.glob("*/**/*"):
            with contextlib.suppress(OSError):  # the server is at work there
                size += path.lstat().st_size
        return size


def _found_here(word: str, *, is_program: bool) -> str:
    is_code = "/" in word if is_program else word.endswith(SCRIPTS)
    with contextlib.suppress(OSError):
        if is_code and Path(word).is_file():
            return str(Path(word).absolute())
    return word
