"""Read a client's HTTP request as one MCP request, or refuse it."""

from collections.abc import Collection
from typing import Any

from mcpweir_core import asgi
from mcpweir_core.wire import messages, mirrored_headers
from mcpweir_core.wire.messages import (
    META_CAPABILITIES,
    META_VERSION,
    PROTOCOL_VERSION,
    Json,
    RpcError,
    RpcRequest,
)

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PARAMS = frozenset(
    {
        *("_meta", "name", "uri", "arguments", "inputResponses", "requestState", "cursor"),
        *("ref", "argument", "context", "notifications"),
    }
)
_META = frozenset({META_VERSION, META_CAPABILITIES, "progressToken"})


async def read_request(headers: asgi.Headers, receive: asgi.Receive) -> RpcRequest:
    if not asgi.has_media_type(headers, b"application/json"):
        raise RpcError(messages.INVALID_REQUEST, "Send uncompressed application/json in UTF-8.", status=415)
    try:
        body = await asgi.read_body(headers, receive, messages.MAX_REQUEST_BYTES)
    except asgi.BodyTooLargeError:
        raise RpcError(
            messages.INVALID_REQUEST, "The request exceeds the limit of 4 MiB.", status=413
        ) from None
    return messages.parse_request(body)


def checked_headers(request: RpcRequest, headers: asgi.Headers) -> dict[str, str]:
    """Check the version and the mirrored headers, and build those headers anew from the body."""
    meta = request.params.get("_meta")
    version = meta.get(META_VERSION) if isinstance(meta, dict) else None
    announced = headers.get(b"mcp-protocol-version", b"").decode("latin-1")
    if version is None and announced != PROTOCOL_VERSION:
        raise _unsupported(request.params.get("protocolVersion") or announced)
    exact_keys(request.params, _PARAMS, "params")
    if not isinstance(version, str) or not isinstance(
        exact_keys(meta, _META, "_meta").get(META_CAPABILITIES), dict
    ):
        raise RpcError(messages.INVALID_PARAMS, f"'_meta' needs {META_VERSION} and {META_CAPABILITIES}.")

    mirrored = {"MCP-Protocol-Version": version, "Mcp-Method": request.method}
    for header, value in mirrored.items():
        if headers.get(header.lower().encode()) != value.encode():
            raise header_mismatch(header)
    if version != PROTOCOL_VERSION:
        raise _unsupported(version)
    if request.method in _NAMED_BY:
        name = string(request.params, _NAMED_BY[request.method])
        if not mirrored_headers.matches(headers.get(b"mcp-name", b"\xff"), name):
            raise header_mismatch("Mcp-Name")
        mirrored["Mcp-Name"] = mirrored_headers.encode(name)
    return mirrored


def header_mismatch(header: str) -> RpcError:
    return RpcError(messages.HEADER_MISMATCH, f"The {header} header is missing or does not match the body.")


def exact_keys(value: Any, known: Collection[str], what: str) -> Json:
    """`value` as an object in which no key imitates a known one."""
    if not isinstance(value, dict):
        raise RpcError(messages.INVALID_PARAMS, f"'{what}' must be an object.")
    if imitated := messages.imitated_key(value, known):
        raise RpcError(messages.INVALID_PARAMS, f"A key in '{what}' differs from '{imitated}' only by case.")
    return value


def string(value: Json, key: str) -> str:
    text = value.get(key)
    if not isinstance(text, str):
        raise RpcError(messages.INVALID_PARAMS, f"'{key}' must be a string.")
    return text


def _unsupported(requested: object) -> RpcError:
    return RpcError(
        messages.UNSUPPORTED_PROTOCOL_VERSION,
        f"Unsupported protocol version. This gateway speaks MCP {PROTOCOL_VERSION}.",
        data={"supported": [PROTOCOL_VERSION], "requested": str(requested)[:40]},
    )
