"""Uvicorn's HTTP protocol, with fewer system calls, and limits on what a connection may hold."""

import asyncio
import contextlib
import ssl
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.utils import get_remote_addr

from mcpweir.connections import Connections, make_room
from mcpweir_authz.rate_limit import address_of

MAX_HEAD_BYTES = 64 * 1024
MAX_PIPELINED = 16
_MAX_GATHERED_BYTES = 16 * 1024
_HEAD_TOO_LARGE = "The request's headers exceed the limit of 64 KiB."


class BoundedConfig(uvicorn.Config):
    """Leaves TLS to the protocol, or it would not see a connection that never ends its handshake."""

    tls: ssl.SSLContext | None
    connections: Connections

    def load(self) -> None:
        self.http = BoundedProtocol
        super().load()
        self.tls, self.ssl, self.connections = self.ssl, None, Connections(make_room())


class _GatheringTransport:
    """Sends what one turn of the loop has written in one piece. Uvicorn writes head and body apart."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._call_soon = asyncio.get_running_loop().call_soon
        self._gathered = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._gathered:
            self._call_soon(self._flush)
        self._gathered += data
        if len(self._gathered) > _MAX_GATHERED_BYTES:  # so that flow control sees it
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        gathered, self._gathered = self._gathered, b""
        if gathered and not self.is_closing():
            self._transport.write(gathered)


class BoundedProtocol(HttpToolsProtocol):
    config: BoundedConfig
    received = _unfinished_bytes = _times_drained = 0
    _early = b""

    @property
    def is_serving(self) -> bool:
        return self.cycle is not None and not (self.cycle.response_complete or self.cycle.more_body)

    @property
    def awaited(self) -> object:
        is_idle = self.timeout_keep_alive_task is not None  # uvicorn times that
        return (
            None
            if is_idle or self.is_serving or (self.flow and self.flow.read_paused)
            else self.cycle or self
        )

    @property
    def unsent(self) -> tuple[int, int]:
        has_own_buffer = self.scheme == "https" and not self.transport.is_closing()
        layers = (self._socket, self.transport) if has_own_buffer else (self._socket,)
        return sum(each.get_write_buffer_size() for each in layers), self._times_drained

    def abort(self) -> None:
        self._socket.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._socket, self.address = transport, address_of({"client": get_remote_addr(transport)})
        if self.config.tls:
            self._handshake = self.loop.create_task(self._start_tls(self.config.tls))
        else:
            self._start_http(transport)
        self.config.connections.add(self)

    async def _start_tls(self, context: ssl.SSLContext) -> None:
        secured = None
        with contextlib.suppress(OSError):
            if not self._socket.is_closing():
                self.loop.call_soon(self._hand_over_greeting)
                secured = await self.loop.start_tls(self._socket, self, context, server_side=True)
        if secured is None or self._socket.is_closing() or secured.is_closing():
            self.connection_lost(None)
            self.abort()
            return
        self._start_http(secured)
        early, self._early = self._early, b""
        self.data_received(early)

    def _hand_over_greeting(self) -> None:
        """Uvloop reads once before TLS can take over, even if told to pause."""
        greeting, self._early = self._early, b""
        if greeting and not self._socket.is_closing():
            tls = cast(asyncio.BufferedProtocol, self._socket.get_protocol())
            memoryview(tls.get_buffer(len(greeting)))[: len(greeting)] = greeting
            tls.buffer_updated(len(greeting))

    def _start_http(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _GatheringTransport(transport))

    def connection_lost(self, exc: Exception | None) -> None:
        self.config.connections.remove(self)
        if self.transport is not None:
            super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._times_drained += 1
        super().resume_writing()

    def data_received(self, data: bytes | memoryview) -> None:
        if self.transport is None:  # just before the handshake, or together with its end
            self._early += data
            if len(self._early) > MAX_HEAD_BYTES and self._socket.get_protocol() is self:
                self.abort()
            return
        self.received += len(data)
        self._unfinished_bytes += len(data)
        super().data_received(data)
        if self._unfinished_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(_HEAD_TOO_LARGE)

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= MAX_PIPELINED:  # uvicorn would read on, and queue them without end
            self._refuse(f"The connection exceeds the limit of {MAX_PIPELINED} pipelined requests.")
        if self._unfinished_bytes > MAX_HEAD_BYTES:  # that count may include part of the body
            size = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
            if size > MAX_HEAD_BYTES:
                self._refuse(_HEAD_TOO_LARGE)
        self._unfinished_bytes = 0
        super().on_headers_complete()
        self.headers = []  # or trailers, which no proxy vouches for, would join the request's headers

    def _refuse(self, problem: str) -> None:
        self.send_400_response(problem)
        raise ValueError(problem)  # stops the parser

    def on_body(self, body: bytes) -> None:
        self._unfinished_bytes = 0
        super().on_body(body)
