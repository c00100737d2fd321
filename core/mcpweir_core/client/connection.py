"""What every connection to a server has in common."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, Protocol

from mcpweir_core import strict_json
from mcpweir_core.wire import messages
from mcpweir_core.wire.messages import Json, RpcRequest

CONNECT_SECONDS = 5

# Takes each notification of a request. None is a sign of life.
Notify = Callable[[Json | None], Awaitable[None]]

_decode = json.JSONDecoder().decode
_SHAPES = {
    frozenset(keys): payload
    for keys, payload in (
        (("method",), "params"),
        (("method", "params"), "params"),
        (("id", "method"), "params"),
        (("id", "method", "params"), "params"),
        (("id", "result"), "result"),
        (("id", "error"), "error"),
        (("error",), "error"),
    )
}


async def ignore(_message: Json | None) -> None:
    pass


class Route(NamedTuple):
    """How one request travels."""

    notify: Notify = ignore
    headers: Mapping[str, str] = {}
    origin: str = ""  # who is asking, for a connection that several clients share
    credential: Mapping[str, str] = {}  # in place of the connection's own
    tag: str = ""  # the same for all rounds of one call, which can then be abandoned
    is_revoked: Callable[[], bool] = lambda: False  # if so, no further round can come


class Reply(NamedTuple):
    message: Json
    raw: bytes | None = None  # as the server sent it, if that can be passed on
    status: int = 200
    was_streamed: bool = False


class ServerError(Exception):
    """The message completes the sentence "The server ...". The cause is for the log alone."""

    def __init__(self, problem: str, status: int = 502, cause: str = "") -> None:
        super().__init__(problem)
        self.status = status
        self.cause = cause
        self.advice = ""  # for the operator, if it failed to start in the sandbox


class NotMcpError(ServerError):
    def __init__(self, http_status: int) -> None:
        super().__init__(f"did not answer as an MCP server (HTTP {http_status})")
        self.http_status = http_status


class CredentialRefusedError(ServerError):
    def __init__(self, http_status: int, challenge: str = "") -> None:
        super().__init__("refused the gateway's credential")
        self.challenge = challenge  # its WWW-Authenticate header
        self.http_status = http_status


class UnreachableError(ServerError):
    """No connection was made, so nothing was sent."""


class SessionLostError(ServerError):
    """The server refused a request unread, so it can be sent again on a new connection."""


class Connection(Protocol):
    @property
    def is_open(self) -> bool: ...

    @property
    def is_busy(self) -> bool: ...

    @property
    def list_changes(self) -> int:
        """How often the server has announced a changed list."""

    async def request(self, request: RpcRequest, route: Route) -> Reply:
        """Cancelling this cancels the request at the server."""

    async def send_raw(self, data: bytes) -> int | None:
        """Send bytes that need not be a message. Return the HTTP status, if there is one."""

    def abandon(self, tag: str) -> None:
        """The question that is open for this call will not be answered."""

    async def close(self) -> None: ...


def too_slow() -> ServerError:
    return ServerError("did not answer in time", 504)


def too_large() -> ServerError:
    return ServerError("sent a message that exceeds the limit of 32 MiB")


def reply_with(request: RpcRequest, result: Json) -> Reply:
    return Reply({"jsonrpc": "2.0", "id": request.id, "result": {"resultType": "complete", **result}})


def encode_for_server(message: Json) -> bytes:
    try:
        return strict_json.dumps(message)
    except ValueError:  # it returns something of the server's own that holds a lone surrogate
        return messages.encode(message)


def parse_message(data: bytes) -> Json | None:
    # Not the strict parser: JavaScript servers send lone surrogates, and the call has already run.
    try:
        message = _decode(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    if type(message) is not dict:
        return None
    if None in message.values():  # some libraries write every member, such as `"error": null`
        message = {key: value for key, value in message.items() if value is not None}
    payload = _SHAPES.get(frozenset(message.keys() - {"jsonrpc"}))
    is_sound = (
        payload is not None
        and type(message.get(payload, {})) is dict
        and type(message.get("method", "")) is str
        and type(message.get("id", 0)) in (str, int)
    )
    return message if is_sound else None
