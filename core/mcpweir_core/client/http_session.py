"""A session with a server that speaks the Streamable HTTP of 2025-03-26 to 2025-11-25."""

import asyncio
import contextlib

from mcpweir_core.client.channel import Call, Channel
from mcpweir_core.client.connection import (
    NotMcpError,
    ServerError,
    SessionLostError,
    encode_for_server,
    parse_message,
)
from mcpweir_core.client.http_endpoint import Head, HttpEndpoint
from mcpweir_core.client.stateless_http import Credential
from mcpweir_core.encoding import new_id
from mcpweir_core.wire import sse, trace_context
from mcpweir_core.wire.messages import Json, RpcRequest

_PATIENCE_SECONDS = 1
_LEAST_PAUSE_SECONDS = 0.1


class HttpSession(Channel):
    def __init__(self, endpoint: HttpEndpoint, credential: Credential) -> None:
        super().__init__(endpoint.timeout)
        self._endpoint = endpoint
        self._credential = credential
        self._session_headers: dict[str, str] = {}
        self._carriers: dict[int, asyncio.Task[None]] = {}

    @property
    def session_id(self) -> str:
        return self._session_headers.get("Mcp-Session-Id", "")

    def use_version(self, version: str) -> None:
        self._session_headers["MCP-Protocol-Version"] = version

    async def open_standing_stream(self) -> None:
        """Servers send changes there, and some also the questions that arise during a call."""
        if "Mcp-Session-Id" in self._session_headers:
            is_settled = asyncio.Event()
            self.tasks.start(self._follow(is_settled))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(is_settled.wait(), _PATIENCE_SECONDS)

    async def send(self, message: Json, call: Call | None = None) -> None:
        if call is None:
            await self.send_raw(encode_for_server(message))
        else:
            self._carriers[call.number] = self.tasks.start(self._carry(message, call))

    async def send_raw(self, data: bytes) -> int | None:
        return await self._endpoint.status_of("POST", data, self._headers())

    def end(self, call: Call) -> None:
        super().end(call)
        if carrier := self._carriers.pop(call.number, None):
            carrier.cancel()

    async def close(self) -> None:
        was_open = self.is_open
        self._fail(ServerError("is no longer connected"))
        await self.tasks.finish()
        if was_open and "Mcp-Session-Id" in self._session_headers:
            with contextlib.suppress(ServerError, TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._endpoint.status_of("DELETE", b"", self._headers())

    def _headers(self) -> dict[str, str]:
        return {**self._credential(), **self._session_headers}

    async def _carry(self, request: Json, call: Call) -> None:
        events: sse.Parser | None = None
        resumed_at, pause = b"", float(_PATIENCE_SECONDS)

        async def take(head: Head, data: bytes) -> bool | None:
            nonlocal events
            events, call.was_streamed = head.events, head.events is not None
            if call.method == "initialize" and b"mcp-session-id" in head.headers:
                self._session_headers["Mcp-Session-Id"] = head.headers[b"mcp-session-id"].decode("latin-1")
            if head.events and not data:
                return None
            message = parse_message(data) or {}
            is_its_own = "method" not in message and message.get("id") == call.number
            # The spec says 404, and many servers say 400. But they may also mean just this request.
            if head.status in (400, 404) and await self._is_lost():
                call.fail((ServerError if resumed_at else SessionLostError)("has ended the session"))
                self._fail(ServerError("has ended the session"))
                return True
            is_response = is_its_own and (head.status < 300 or "error" in message)
            if not (is_response or (head.events and "method" in message)):
                raise NotMcpError(head.status)
            await self._deliver(message, len(data), call)
            return is_response or None

        async def send(method: str, body: bytes, **more: str) -> bool | None:
            # The time limit is the call's own, which does not run while a person thinks.
            headers = {**self._headers(), **call.route.credential, **more}
            return await self._endpoint.send(method, body, headers, take, is_endless=True)

        try:
            trace = trace_context.headers_for(request.get("params") or {})
            is_done = await send("POST", encode_for_server(request), **trace)
            # A server may close a stream early, and have the client poll for the rest.
            while not is_done and events and (resumed_at := events.last_id or resumed_at):
                pause = pause if events.retry_seconds is None else events.retry_seconds
                await asyncio.sleep(max(pause, _LEAST_PAUSE_SECONDS))
                is_done = await send("GET", b"", **{"Last-Event-ID": resumed_at.decode("latin-1")})
            if not is_done:
                call.fail(ServerError("ended its stream without an answer"))
        except ServerError as failure:
            call.fail(failure)

    async def _is_lost(self) -> bool:
        ping = encode_for_server(RpcRequest(new_id(), "ping", {}).message)
        has_session = "Mcp-Session-Id" in self._session_headers
        return has_session and await self.send_raw(ping) in (400, 404)

    async def _follow(self, is_settled: asyncio.Event) -> None:
        pause = 0.0

        async def take(head: Head, data: bytes) -> int | None:
            nonlocal pause
            is_settled.set()
            if not head.events:
                return head.status
            pause = head.events.retry_seconds or pause
            if (message := parse_message(data)) and "method" in message:
                await self._deliver(message, len(data))
            return None

        has_worked = False
        while self.is_open:
            with contextlib.suppress(ServerError):
                status = await self._endpoint.send("GET", b"", self._headers(), take, is_endless=True)
                if status in (400, 404) and has_worked:
                    self._fail(ServerError("has ended the session"))
                if status is not None and status < 500 and not has_worked:
                    return  # it offers no such stream
            has_worked = is_settled.is_set()
            await asyncio.sleep(max(pause, _PATIENCE_SECONDS))
