"""Processes, sessions and held calls live in one worker's memory. Other workers pass their requests to it."""

import asyncio
import contextlib
import fcntl
import zlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import aiohttp
from yarl import URL

from mcpweir_core.asgi import Headers, Scope, Send
from mcpweir_core.concurrency import in_background
from mcpweir_core.errors import UnavailableError
from mcpweir_core.http_client import new_session
from mcpweir_core.wire import trace_context
from mcpweir_core.wire.messages import INTERNAL_ERROR, RpcError

Listen = Callable[[Path], contextlib.AbstractAsyncContextManager[None]]

_RETRY_SECONDS = 0.1
_STARTING_SECONDS = 10
_ANSWER_HEADERS = (
    *(b"content-type", b"content-length", b"cache-control", b"x-accel-buffering"),
    *(b"mcp-session-id", b"www-authenticate", b"allow", b"retry-after"),
)


class Home:
    def __init__(self, socket: Path) -> None:
        self.socket = socket
        self.session = new_session(aiohttp.UnixConnector(str(socket), limit=0))

    async def relay(self, scope: Scope, headers: Headers, body: bytes, send: Send) -> None:
        """The other worker checks the token and judges the request, as if it had come there first."""
        passed = {
            name.decode(): value.decode("latin-1")
            for name, value in headers.items()
            if name.startswith(b"mcp-")
            or name in (b"authorization", b"dpop", b"content-type", *trace_context.HEADERS)
        }
        async with await self._request(scope, passed, body) as response:
            kept = [
                (name.lower(), value)
                for name, value in response.raw_headers
                if name.lower() in _ANSWER_HEADERS
            ]
            await send({"type": "http.response.start", "status": response.status, "headers": kept})
            with contextlib.suppress(aiohttp.ClientError):  # the client then sees an unfinished answer
                async for chunk in response.content.iter_any():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await send({"type": "http.response.body", "body": b""})

    async def _request(self, scope: Scope, headers: dict[str, str], body: bytes) -> aiohttp.ClientResponse:
        url, timeout = URL.build(scheme="http", host="worker", path=scope["path"]), aiohttp.ClientTimeout()
        for _ in range(int(_STARTING_SECONDS / _RETRY_SECONDS)):
            try:
                return await self.session.request(
                    scope["method"], url, headers=headers, data=body, timeout=timeout
                )
            except aiohttp.ClientConnectorError:  # nothing was sent, and the worker may be starting
                await asyncio.sleep(_RETRY_SECONDS)
            except aiohttp.ClientError:
                problem = "A worker of the gateway stopped during this request, which may have run."
                raise RpcError(INTERNAL_ERROR, problem, status=502) from None
        raise UnavailableError("Another worker does not answer.")


class Workers:
    def __init__(self, folder: Path, count: int, listen: Listen) -> None:
        """`folder` is private, and the same for all the workers of one `serve`."""
        self._folder = folder
        self._count = count
        self._listen = listen
        self._homes: list[Home] = []
        self._own: Home | None = None

    def find_other(self, key: str) -> Home | None:
        home = self._homes[zlib.crc32(key.encode()) % self._count]
        return None if home is self._own else home

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._homes = [Home(self._folder / f"{number}.socket") for number in range(self._count)]
        async with contextlib.AsyncExitStack() as stack:
            for home in self._homes:
                await stack.enter_async_context(home.session)
            await stack.enter_async_context(in_background(self._take_a_home()))
            yield

    async def _take_a_home(self) -> None:
        """A lock ends with its process, so a worker's replacement finds its place free."""
        while True:
            for home in self._homes:
                with home.socket.with_suffix(".lock").open("w") as lock:
                    try:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        continue
                    self._own = home
                    async with self._listen(home.socket):
                        await asyncio.Event().wait()
            await asyncio.sleep(_RETRY_SECONDS)
