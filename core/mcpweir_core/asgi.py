"""The little HTTP plumbing that bare ASGI handlers need."""

from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import Any, NamedTuple

from mcpweir_core import strict_json

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = dict[bytes, bytes]
HeaderList = Sequence[tuple[bytes, bytes]]

_MAX_LENGTH_DIGITS = 20

JSON = (b"content-type", b"application/json")
NO_STORE = (b"cache-control", b"no-store")
ANY_ORIGIN = (b"access-control-allow-origin", b"*")


class BodyTooLargeError(Exception):
    pass


class DisconnectedError(Exception):
    pass


class Response(NamedTuple):
    status: int
    headers: HeaderList = ()
    body: bytes = b""

    async def send_to(self, send: Send, extra_headers: HeaderList = ()) -> None:
        headers = [*self.headers, *extra_headers, (b"content-length", b"%d" % len(self.body))]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


def json_response(status: int, value: object, headers: HeaderList = ()) -> Response:
    return Response(status, (JSON, NO_STORE, *headers), strict_json.dumps(value))


def error_response(status: int, error: str, description: str, headers: HeaderList = ()) -> Response:
    return json_response(status, {"error": error, "error_description": description}, headers)


UNAVAILABLE = error_response(
    503, "temporarily_unavailable", "Access cannot be checked right now. Try again.", [(b"retry-after", b"1")]
)


def preflight(headers: Headers, methods: bytes) -> Response:
    """Allow any request header: no route that answers CORS reads a cookie."""
    return Response(
        200,
        [
            (b"access-control-allow-methods", methods),
            (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"")),
            (b"access-control-max-age", b"600"),
        ],
    )


def read_headers(scope: Scope) -> Headers:
    """Repeated headers are joined as in RFC 9110 section 5.3, so neither copy can pass for the only one."""
    pairs = scope["headers"]
    headers: Headers = dict(pairs)
    if len(headers) != len(pairs):
        values: dict[bytes, list[bytes]] = {}
        for name, value in pairs:
            values.setdefault(name, []).append(value)
        headers = {name: b", ".join(copies) for name, copies in values.items()}
    return headers


def has_media_type(headers: Headers, expected: bytes) -> bool:
    """True for an uncompressed UTF-8 body of the expected type."""
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        return False
    media_type, *parameters = headers.get(b"content-type", b"").lower().split(b";")
    for parameter in parameters:
        name, _, value = parameter.partition(b"=")
        if name.strip() == b"charset" and value.strip(b' "') not in (b"utf-8", b"utf8"):
            return False
    return media_type.strip() == expected


async def read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    declared = headers.get(b"content-length", b"0")
    if len(declared) > _MAX_LENGTH_DIGITS or int(declared) > limit:
        raise BodyTooLargeError
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise DisconnectedError
        body += message.get("body", b"")
        if len(body) > limit:
            raise BodyTooLargeError
        if not message.get("more_body"):
            return bytes(body)
