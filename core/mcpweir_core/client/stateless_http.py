"""A 2026-07-28 server over Streamable HTTP, where each request stands alone."""

from collections.abc import Callable, Mapping

from mcpweir_core.client.connection import (
    NotMcpError,
    Reply,
    Route,
    ServerError,
    encode_for_server,
    parse_message,
)
from mcpweir_core.client.http_endpoint import Head, HttpEndpoint
from mcpweir_core.wire import mirrored_headers, trace_context
from mcpweir_core.wire.messages import PROTOCOL_VERSION, RpcRequest

Credential = Callable[[], Mapping[str, str]]

_RELAYED_ERROR_STATUSES = (400, 404)  # the two that the protocol defines


class StatelessHttp:
    is_open = True
    is_busy = False  # closing it interrupts nothing
    list_changes = 0

    def __init__(self, endpoint: HttpEndpoint, credential: Credential) -> None:
        self._endpoint = endpoint
        self._credential = credential

    async def request(self, request: RpcRequest, route: Route) -> Reply:
        async def take(head: Head, data: bytes) -> Reply | None:
            if head.events and not data:
                await route.notify(None)
                return None
            message, status = parse_message(data) or {}, head.status
            if head.events and "method" in message and "id" not in message:
                await route.notify(message)
                return None
            if "error" in message and message.get("id") is None:  # the server did not get as far as the id
                return Reply(message | {"id": request.id}, None, 400)
            is_response = "error" in message or ("result" in message and status < 300)
            if not is_response or message["id"] != request.id:
                raise NotMcpError(status)
            status = 200 if status < 300 else status if status in _RELAYED_ERROR_STATUSES else 502
            return Reply(message, data, status, head.events is not None)

        headers = {
            **(route.credential or self._credential()),
            **route.headers,
            **trace_context.headers_for(request.params),
            "MCP-Protocol-Version": PROTOCOL_VERSION,
            "Mcp-Method": request.method,
        }
        if key := mirrored_headers.NAMED_BY.get(request.method):
            headers["Mcp-Name"] = mirrored_headers.encode(request.params[key])
        is_endless = request.method == "subscriptions/listen"
        reply = await self._endpoint.send(
            "POST", encode_for_server(request.message), headers, take, is_endless=is_endless
        )
        if reply is None:
            raise ServerError("ended its stream without an answer")
        return reply

    async def send_raw(self, data: bytes) -> int | None:
        headers = {"MCP-Protocol-Version": PROTOCOL_VERSION, "Mcp-Method": "tools/call"}
        return await self._endpoint.status_of("POST", data, {**self._credential(), **headers})

    def abandon(self, tag: str) -> None:
        pass

    async def close(self) -> None:
        pass
