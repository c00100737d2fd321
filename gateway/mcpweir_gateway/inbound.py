"""Read a client's HTTP request as one MCP message, or refuse it."""

from collections.abc import Collection
from typing import Any

from mcpweir_core import asgi
from mcpweir_core.wire import messages, mirrored_headers
from mcpweir_core.wire.messages import (
    LEGACY_VERSIONS,
    META_CAPABILITIES,
    META_VERSION,
    PROTOCOL_VERSION,
    Json,
    RpcError,
    RpcRequest,
)
from mcpweir_policies.tool_schema import ToolSchema

SUPPORTED_VERSIONS = [PROTOCOL_VERSION, *LEGACY_VERSIONS]

_MODERN_HEADER = PROTOCOL_VERSION.encode()


async def read_body(headers: asgi.Headers, receive: asgi.Receive) -> bytes:
    if not asgi.has_media_type(headers, b"application/json"):
        raise RpcError(messages.INVALID_REQUEST, "Send uncompressed application/json in UTF-8.", status=415)
    try:
        return await asgi.read_body(headers, receive, messages.MAX_REQUEST_BYTES)
    except asgi.BodyTooLargeError:
        raise RpcError(
            messages.INVALID_REQUEST, "The request exceeds the limit of 4 MiB.", status=413
        ) from None


def is_legacy(headers: asgi.Headers, message: Json) -> bool:
    announced = headers.get(b"mcp-protocol-version")
    if announced == _MODERN_HEADER or META_VERSION in messages.member(message, "params", "_meta"):
        return False
    if message.get("method") != "initialize":
        check_version(headers)
    return True


def check_version(headers: asgi.Headers) -> None:
    """Of a request within a session. The oldest clients announce none."""
    announced = headers.get(b"mcp-protocol-version")
    if announced is not None and (version := announced.decode("latin-1")) not in SUPPORTED_VERSIONS:
        raise _unsupported(version)


def check_envelope(request: RpcRequest, headers: asgi.Headers) -> None:
    """What 2026-07-28 asks of every request."""
    if request.id is None:
        raise RpcError(messages.INVALID_REQUEST, "A request needs an id. Notifications are not forwarded.")
    meta = messages.member(request.params, "_meta")
    version = meta.get(META_VERSION)
    if not isinstance(version, str) or not isinstance(meta.get(META_CAPABILITIES), dict):
        raise RpcError(messages.INVALID_PARAMS, f"'_meta' needs {META_VERSION} and {META_CAPABILITIES}.")
    if headers.get(b"mcp-protocol-version") != version.encode():
        raise _mismatch("MCP-Protocol-Version")
    if version != PROTOCOL_VERSION:
        raise _unsupported(version)
    check_mirrors(request, headers, required=True)


def check_mirrors(request: RpcRequest, headers: asgi.Headers, *, required: bool) -> None:
    """An older client need not send these headers, but one that does must not mislead a proxy with them."""
    method = headers.get(b"mcp-method")
    if method != request.method.encode() and (required or method is not None):
        raise _mismatch("Mcp-Method")
    if key := mirrored_headers.NAMED_BY.get(request.method):
        _check_mirror("Mcp-Name", headers.get(b"mcp-name"), string(request.params, key), required)


def rebuilt_mirrors(
    schema: ToolSchema, arguments: Json, forwarded: Json, headers: asgi.Headers, *, required: bool
) -> dict[str, str]:
    """Mcp-Param-* headers, built anew from the body. Any other would reach the server unjudged."""
    for header, value in schema.mirrored_values(arguments):
        sent = headers.get(header.lower().encode())
        if isinstance(value, str | int | float):
            _check_mirror(header, sent, value, required)
        elif sent is not None:
            raise _mismatch(header)
    return {
        header: mirrored_headers.encode(value)
        for header, value in schema.mirrored_values(forwarded)
        if isinstance(value, str | int | float)
    }


def exact_keys(value: Any, known: Collection[str], what: str) -> Json:
    """`value` as an object in which no key imitates a known one."""
    if not isinstance(value, dict):
        raise RpcError(messages.INVALID_PARAMS, f"'{what}' must be an object.")
    if known and (imitated := messages.imitated_key(value, known)):
        raise RpcError(messages.INVALID_PARAMS, f"A key in '{what}' differs from '{imitated}' only by case.")
    return value


def string(value: Json, key: str) -> str:
    text = value.get(key)
    if not isinstance(text, str):
        raise RpcError(messages.INVALID_PARAMS, f"'{key}' must be a string.")
    return text


def strings(value: Json, key: str, limit: int, total_length: int) -> list[str]:
    texts = value.get(key)
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise RpcError(messages.INVALID_PARAMS, f"'{key}' must be a list of strings.")
    if len(texts) > limit or sum(map(len, texts)) > total_length:
        raise RpcError(
            messages.INVALID_PARAMS,
            f"'{key}' exceeds the limit of {limit:,} entries or {total_length >> 10} KiB.",
        )
    return texts


def _check_mirror(header: str, sent: bytes | None, value: mirrored_headers.Mirrored, required: bool) -> None:
    if required if sent is None else not mirrored_headers.matches(sent, value):
        raise _mismatch(header)


def _mismatch(header: str) -> RpcError:
    return RpcError(messages.HEADER_MISMATCH, f"The {header} header is missing or does not match the body.")


def _unsupported(requested: str) -> RpcError:
    return RpcError(
        messages.UNSUPPORTED_PROTOCOL_VERSION,
        f"Unsupported protocol version. Use {PROTOCOL_VERSION}, or `initialize` for an earlier one.",
        data={"supported": SUPPORTED_VERSIONS, "requested": requested[:40]},
    )
