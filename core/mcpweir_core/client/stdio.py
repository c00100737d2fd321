"""A server that runs as a child process and speaks over its standard streams."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import PIPE  # nosec B404
from typing import NamedTuple, Self

from mcpweir_core.client.channel import Call, Channel
from mcpweir_core.client.connection import ServerError, encode_for_server, parse_message, too_large, too_slow
from mcpweir_core.errors import OperatorError
from mcpweir_core.sandbox.bubblewrap import Confinement
from mcpweir_core.sandbox.grants import Sandbox
from mcpweir_core.wire.messages import MAX_RESULT_BYTES, Json

_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ")
_EXIT_SECONDS = 1
_KEPT_STDERR_BYTES = 64 * 1024


class Program(NamedTuple):
    command: Sequence[str]
    environment: Mapping[str, str]  # beyond the basics
    folder: Path
    stderr_path: Path  # gets the end of what it wrote there, which may hold secrets and so is not logged
    inherited_files: Sequence[int] = ()
    sandbox: Sandbox | None = None
    own_folders: Sequence[Path] = ()  # where it may write in the sandbox


class StdioChannel(Channel):
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        stderr_path: Path,
        confinement: Confinement | None,
        timeout: float,
        is_shared: bool,
    ) -> None:
        super().__init__(timeout, is_shared=is_shared)
        if not (process.stdin and process.stdout and process.stderr):
            raise ValueError("the process needs three pipes")
        self._process, self._stdin = process, process.stdin
        self._stderr, self._stderr_path = bytearray(), stderr_path
        self._confinement = confinement
        self._closing = asyncio.Event()
        self.tasks.start(self._read(process.stdout))
        self.tasks.start(self._watch())
        self._collector = self.tasks.start(self._collect(process.stderr))
        self._supervisor = asyncio.create_task(self._stop_when_closing())

    @classmethod
    async def start(cls, program: Program, timeout: float, *, is_shared: bool = False) -> Self:
        basics = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        command, environment, files = (
            program.command,
            {**basics, **program.environment},
            program.inherited_files,
        )
        confinement = None
        try:
            if program.sandbox:
                confinement = await asyncio.to_thread(
                    Confinement, program.sandbox, command, environment, program.folder, program.own_folders
                )
                command, environment, files = confinement.command, {}, [*files, *confinement.files]
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=environment,
                cwd=program.folder,
                start_new_session=True,  # so that its own children can be ended with it
                pass_fds=files,
                limit=MAX_RESULT_BYTES,
            )
        except (OSError, ValueError, OperatorError) as error:
            if confinement:
                confinement.close()
            reason = error.strerror if isinstance(error, OSError) else error
            raise ServerError("could not be started", cause=f"{program.command[0]}: {reason}") from None
        return cls(process, program.stderr_path, confinement, timeout, is_shared)

    async def advice(self) -> str:
        """What it may have lacked in the sandbox."""
        said = self._stderr.decode(errors="replace")
        return await asyncio.to_thread(self._confinement.advice, said) if self._confinement else ""

    async def send(self, message: Json, call: Call | None = None) -> None:
        await self.send_raw(encode_for_server(message))

    async def send_raw(self, data: bytes) -> None:
        try:
            if self._stdin.transport.get_write_buffer_size():
                async with asyncio.timeout(self.timeout):
                    while self._stdin.transport.get_write_buffer_size() > MAX_RESULT_BYTES:
                        await self._stdin.drain()
            if self._failure or self._stdin.is_closing():
                raise ConnectionError
            self._stdin.write(data + b"\n")
        except TimeoutError:
            raise too_slow() from None
        except ConnectionError:
            self._fail(self._exited())
            raise self._exited() from None

    async def close(self) -> None:
        self._fail(ServerError("was stopped"))
        await asyncio.shield(self._supervisor)

    def _fail(self, failure: ServerError) -> None:
        super()._fail(failure)
        self._closing.set()

    def _exited(self) -> ServerError:
        return ServerError("exited", cause=f"its last words are in {self._stderr_path}")

    async def _read(self, stdout: asyncio.StreamReader) -> None:
        try:
            while line := await stdout.readline():
                if message := parse_message(line):  # many servers also print banners
                    await self._deliver(message, len(line))
        except ValueError:
            self._fail(too_large())
        except ServerError as failure:
            self._fail(failure)
        finally:
            self._fail(self._exited())

    async def _watch(self) -> None:
        """A child of the process can keep its output open."""
        await self._process.wait()
        await asyncio.sleep(_EXIT_SECONDS)
        self._fail(self._exited())

    async def _collect(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(_KEPT_STDERR_BYTES):
            self._stderr += chunk
            del self._stderr[:-_KEPT_STDERR_BYTES]

    async def _stop_when_closing(self) -> None:
        """stdio, "Shutdown": close its input, and then insist."""
        try:
            await self._closing.wait()
            self._stdin.close()
            if not await self._has_exited():
                self._signal(signal.SIGTERM)
                await self._has_exited()
        finally:
            self._signal(signal.SIGKILL)
            if self._confinement:
                self._confinement.close()
        await self._has_exited()
        await asyncio.wait([self._collector], timeout=_EXIT_SECONDS)
        await self.tasks.finish()
        with contextlib.suppress(OSError):
            await asyncio.to_thread(self._stderr_path.write_bytes, self._stderr)

    async def _has_exited(self) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        return self._process.returncode is not None

    def _signal(self, number: int) -> None:
        groups = [self._process.pid]
        if (
            self._confinement
            and self._process.returncode is None
            and (inner := self._confinement.process_group())
        ):
            groups = [inner, *groups] if number == signal.SIGKILL else [inner]
        for group in groups:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
