"""HTTP/1.1 connections to one URL, on the parser that uvicorn uses.

Every tool call passes through here, and aiohttp's client takes three to five times the CPU.
"""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from typing import cast

import httptools
from yarl import URL

from mcpweir_core import egress
from mcpweir_core.client.connection import CONNECT_SECONDS, ServerError, UnreachableError, too_slow

# Below the 5 seconds after which uvicorn and Node close an idle connection. A call is never sent twice.
_KEEP_ALIVE_SECONDS = 2
_SWEEP_SECONDS = 0.25
_MAX_HEAD_BYTES = 64 * 1024
_MAX_UNREAD_BYTES = 1024 * 1024
_NEVER = float("inf")


class HttpConnection(asyncio.Protocol):
    """Carries one request at a time. Its methods that start with `on_` are for the parser."""

    status = 0  # until the head of the response has come
    headers: dict[bytes, bytes]
    is_complete = True
    deadline = _NEVER

    def __init__(self, pool: "HttpPool") -> None:
        self._pool = pool
        self._parser = httptools.HttpResponseParser(self)
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._failure: ServerError | None = None
        self._chunks: list[bytes] = []
        self._unread = self._head_bytes = 0
        self._patience = _NEVER
        self._is_released = self._is_reusable = False

    @property
    def is_usable(self) -> bool:
        return self._failure is None and time.monotonic() < self.deadline

    async def begin(self, request: bytes, patience: float | None) -> None:
        """Return once the response's head has come. `patience` is for each wait."""
        self.status, self.is_complete, self._is_released = 0, False, False
        self._patience, self._head_bytes = patience or _NEVER, 0
        self._transport.write(request)
        while not self.status:
            await self._wait()

    async def read(self) -> bytes:
        """What has come of the body. Empty at its end."""
        while not (self._chunks or self.is_complete):
            await self._wait()
        chunk = b"".join(self._chunks)
        self._forget_body()
        return chunk

    def release(self, *, is_finished: bool) -> None:
        """Hanging up cancels a request. After its last event, a stream gets a moment to end."""
        self._is_released, self.deadline = True, time.monotonic() + _KEEP_ALIVE_SECONDS
        self._forget_body()
        if self.is_complete and self._is_reusable and self._pool.reuses_connections:
            self._pool.idle.append(self)
        elif self.is_complete or not is_finished:
            self.fail(ServerError("is no longer connected"))

    def fail(self, failure: ServerError) -> None:
        self._failure = self._failure or failure
        self._transport.abort()
        self._wake()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._pool.open.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._pool.open.discard(self)
        if self.status and not (
            error or self._failure or self.headers.keys() & {b"content-length", b"transfer-encoding"}
        ):
            self.is_complete = True  # the end of the connection is the end of such a body
        self._failure = self._failure or ServerError("hung up before it had answered")
        self._wake()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.fail(ServerError("did not answer in HTTP"))
        if self._head_bytes > _MAX_HEAD_BYTES:
            self.fail(ServerError("sent headers that exceed the limit of 64 KiB"))
        self._wake()

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise ValueError("nothing was asked")  # it must not pass for the next caller's answer
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # the others are interim
            self.status, self._head_bytes = status, 0

    def on_body(self, chunk: bytes) -> None:
        self._head_bytes = 0
        if not self._is_released:
            self._chunks.append(chunk)
            self._unread += len(chunk)
            if self._unread > _MAX_UNREAD_BYTES >= self._unread - len(chunk):
                self._transport.pause_reading()

    def on_message_complete(self) -> None:
        if self.status:
            self.is_complete = True
            self._is_reusable = (
                self._parser.should_keep_alive() and not self._transport.get_write_buffer_size()
            )
            if self._is_released:
                self.release(is_finished=True)

    async def _wait(self) -> None:
        if self._failure:
            raise self._failure
        self.deadline, self._waiter = time.monotonic() + self._patience, self._loop.create_future()
        await self._waiter
        self.deadline = _NEVER

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _forget_body(self) -> None:
        if self._unread > _MAX_UNREAD_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()
        self._chunks.clear()
        self._unread = 0


class HttpPool:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        """No header may hold a line break."""
        self.open: set[HttpConnection] = set()
        self.idle: list[HttpConnection] = []
        self.reuses_connections = True
        parts = URL(url, encoded=True)
        self._url, self._egress, target = egress.address_of(parts), egress.current(), parts.raw_path_qs
        with contextlib.suppress(egress.EgressError):  # `connect` reports it
            if parts.scheme == "http" and (proxy := self._egress.proxy_for(self._url)):
                target, headers = self._url.origin + target, {**headers, **proxy.headers}
                self.reuses_connections = False  # some proxies close after each answer, and do not say so
        usual = {"host": parts.host_port_subcomponent, "user-agent": "mcpweir", "accept-encoding": "identity"}
        fixed = usual | {name.lower(): value for name, value in headers.items()}
        self._head = f" {target} HTTP/1.1\r\n" + "".join(
            f"{name}: {value}\r\n" for name, value in fixed.items()
        )
        self._sweeper: asyncio.TimerHandle | None = None

    def encode(self, method: str, headers: Mapping[str, str], body: bytes) -> bytes:
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        if lines.count("\n") != len(headers) or lines.count("\r") != len(headers):
            raise ValueError("a header holds a line break")
        return f"{method}{self._head}{lines}content-length: {len(body)}\r\n\r\n".encode("latin-1") + body

    def take_idle(self) -> HttpConnection | None:
        while self.idle:
            if (connection := self.idle.pop()).is_usable:
                return connection
        return None

    async def connect(self) -> HttpConnection:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                tls = self._egress.tls_for(self._url.host) if self._url.scheme == "https" else None
                connection = await self._egress.connect(lambda: HttpConnection(self), self._url, tls)
        except egress.EgressError as error:
            raise UnreachableError("cannot be reached from here", cause=str(error)) from None
        except OSError as error:
            raise UnreachableError("cannot be reached", cause=f"{type(error).__name__}: {error}") from None
        self._sweeper = self._sweeper or loop.call_later(_SWEEP_SECONDS, self._sweep)
        return connection

    def close(self) -> None:
        for connection in list(self.open):
            connection.fail(ServerError("is no longer connected"))

    def _sweep(self) -> None:
        """One timer for all connections costs less than one for each request."""
        now = time.monotonic()
        for connection in [each for each in self.open if each.deadline < now]:
            connection.fail(too_slow())
        self.idle = [each for each in self.idle if each.is_usable]
        self._sweeper = (
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep) if self.open else None
        )
