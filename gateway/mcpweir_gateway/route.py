"""`<issuer>/mcp/<name>`: the path of a request from the client to the server, and of its answer back."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable

from mcpweir_core import asgi, strict_json
from mcpweir_core.asgi import Headers, Receive, Response, Scope, Send
from mcpweir_core.tokens.access_tokens import Caller, VerifiedToken
from mcpweir_core.tokens.resource_guard import ResourceGuard
from mcpweir_core.wire import sse
from mcpweir_core.wire.messages import INVALID_REQUEST, Json, RequestId, RpcError, RpcRequest
from mcpweir_gateway import inbound
from mcpweir_gateway.catalog import Catalog
from mcpweir_gateway.checkpoint import Checkpoint, RefusedCallError
from mcpweir_gateway.outbound import Outbound
from mcpweir_gateway.upstream import Part, Upstream
from mcpweir_policies.engine import Policy

_ONLY_POST = Response(405, [(b"allow", b"POST")])


class GatewayRoute:
    def __init__(self, guard: ResourceGuard, policy: Policy, upstream: Upstream) -> None:
        catalog = Catalog(upstream)
        self._guard = guard
        self._upstream = upstream
        self._checkpoint = Checkpoint(upstream.name, policy, catalog)
        self._outbound = Outbound(upstream.name, policy, catalog)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._guard.serve(self._handle, scope, receive, send)

    async def _handle(
        self, token: VerifiedToken, headers: Headers, scope: Scope, receive: Receive, send: Send
    ) -> None:
        if scope["method"] != "POST":
            await _ONLY_POST.send_to(send)
            return
        answer, request_id = _Answer(send), None
        try:
            request = await inbound.read_request(headers, receive)
            if (request_id := request.id) is None:
                raise RpcError(INVALID_REQUEST, "A request needs an id. Notifications are not forwarded.")
            await _until_disconnect(receive, self._forward(token.caller, request, headers, answer))
        except RefusedCallError as refusal:
            await answer.finish(200, strict_json.dumps(_error_result(request_id, str(refusal))))
        except RpcError as error:
            await answer.finish(error.status, strict_json.dumps(error.message_for(request_id)))
        except asgi.DisconnectedError:
            return

    async def _forward(
        self, caller: Caller, request: RpcRequest, headers: Headers, answer: "_Answer"
    ) -> None:
        forwarded_headers = inbound.checked_headers(request, headers)
        forwarded_headers |= await self._checkpoint.admit(caller, request, headers)
        parts = self._upstream.exchange(request, forwarded_headers)
        await answer.relay(parts, lambda part: self._outbound.encode(caller, request, part))


class _Answer:
    """JSON or an event stream, whichever the server chose."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._is_stream = False

    async def relay(self, parts: AsyncGenerator[Part, None], encode: Callable[[Part], bytes | None]) -> None:
        async with contextlib.aclosing(parts):
            async for part in parts:
                data = encode(part)
                if part.streamed and not self._is_stream:
                    self._is_stream = True
                    await self._send({"type": "http.response.start", "status": 200, "headers": sse.HEADERS})
                if part.is_final and data:
                    await self.finish(part.status, data)
                else:
                    chunk = sse.frame(data) if data else sse.KEEP_ALIVE
                    await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def finish(self, status: int, data: bytes) -> None:
        if self._is_stream:
            await self._send({"type": "http.response.body", "body": sse.frame(data)})
        else:
            await Response(status, [asgi.JSON, asgi.NO_STORE], data).send_to(self._send)


async def _until_disconnect(receive: Receive, work: Awaitable[None]) -> None:
    """In 2026-07-28 a client cancels by hanging up, and the server learns of it when we hang up too."""

    async def watch() -> None:
        await receive()  # the body has been read, so the next message is the disconnect
        deadline.reschedule(0)

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            watcher = asyncio.create_task(watch())
            try:
                await work
            finally:
                watcher.cancel()


def _error_result(request_id: RequestId | None, text: str) -> Json:
    result = {"resultType": "complete", "content": [{"type": "text", "text": text}], "isError": True}
    return {"jsonrpc": "2.0", "id": request_id, "result": result}
