"""JSON-RPC requests and errors."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from mcpweir_core import strict_json

PROTOCOL_VERSION = "2026-07-28"
META_VERSION = "io.modelcontextprotocol/protocolVersion"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
MAX_REQUEST_BYTES = 4 * 1024 * 1024
MAX_RESULT_BYTES = 32 * 1024 * 1024

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_PROTOCOL_VERSION = -32022

RequestId = str | int
Json = dict[str, Any]

_ENVELOPE = frozenset({"jsonrpc", "id", "method", "params"})


class RpcError(Exception):
    def __init__(self, code: int, message: str, *, status: int = 400, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.data = data

    def message_for(self, request_id: RequestId | None) -> Json:
        error: Json = {"code": self.code, "message": str(self)}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", **({} if request_id is None else {"id": request_id}), "error": error}


class RpcRequest(NamedTuple):
    id: RequestId | None  # None for a notification
    method: str
    params: Json

    def encode(self) -> bytes:
        return strict_json.dumps(
            {"jsonrpc": "2.0", "id": self.id, "method": self.method, "params": self.params}
        )


def parse_request(body: bytes) -> RpcRequest:
    try:
        message = strict_json.loads(body)
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"The body is not strict JSON: {str(error)[:200]}.") from None
    if not isinstance(message, dict):
        raise RpcError(INVALID_REQUEST, "Send one JSON-RPC object. Batches are not part of MCP.")
    if not _ENVELOPE.issuperset(message):
        raise RpcError(INVALID_REQUEST, "A request has no keys but jsonrpc, id, method and params.")
    method, params = message.get("method"), message.get("params", {})
    if message.get("jsonrpc") != "2.0" or not isinstance(method, str) or not isinstance(params, dict):
        raise RpcError(
            INVALID_REQUEST, 'A request needs "jsonrpc": "2.0", a method, and an object as params.'
        )
    if "id" in message and type(message["id"]) not in (str, int):
        raise RpcError(INVALID_REQUEST, "An id must be a string or an integer.")
    return RpcRequest(message.get("id"), method, params)


def imitated_key(value: Mapping[str, Any], known: Collection[str]) -> str | None:
    """The known key that another key spells in a different case. Go's parser would take one for the other."""
    strangers = [key for key in value if key not in known]
    if not strangers:
        return None
    folded = {key.casefold(): key for key in known}
    return next((folded[key.casefold()] for key in strangers if key.casefold() in folded), None)
