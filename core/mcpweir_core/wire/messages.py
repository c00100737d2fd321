"""JSON-RPC requests and errors."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from pydantic_core import to_json

from mcpweir_core import strict_json

PROTOCOL_VERSION = "2026-07-28"
LEGACY_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
META_VERSION = "io.modelcontextprotocol/protocolVersion"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_CLIENT = "io.modelcontextprotocol/clientInfo"
META_SERVER = "io.modelcontextprotocol/serverInfo"
META_LOG_LEVEL = "io.modelcontextprotocol/logLevel"
META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
META_RELATED_TASK = "io.modelcontextprotocol/related-task"
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
MAX_REQUEST_BYTES = 4 * 1024 * 1024
MAX_RESULT_BYTES = 32 * 1024 * 1024

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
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

    @property
    def message(self) -> Json:
        return {"jsonrpc": "2.0", "id": self.id, "method": self.method, "params": self.params}

    @property
    def capabilities(self) -> Json:
        return member(self.params, "_meta", META_CAPABILITIES)


def new_request(method: str, capabilities: Json, **params: Any) -> RpcRequest:
    meta = {META_VERSION: PROTOCOL_VERSION, META_CAPABILITIES: capabilities}
    return RpcRequest("mcpweir", method, {"_meta": meta, **params})


def notification(method: str, **params: Any) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def member(value: Any, *keys: str) -> Json:
    """The object at a path within a stranger's message, or else an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def named_entries(entries: Any, key: str) -> list[Json]:
    """The entries of a list result that can be judged. Anything else is left out."""
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict) and isinstance(entry.get(key), str)]


def without(value: Json, *keys: str) -> Json:
    return {key: item for key, item in value.items() if key not in keys}


def encode(message: Json) -> bytes:
    try:
        return to_json(message, ensure_ascii=True)  # some clients would end an event's line at U+2028
    except ValueError:  # what a server sent may hold lone surrogates
        return json.dumps(message, separators=(",", ":")).encode()


def can_answer(capabilities: Json, method: str, params: Json) -> bool:
    """Whether a client has declared the capability that a server's request needs."""
    if method == "elicitation/create" and "elicitation" in capabilities:
        return params.get("mode", "form") in tuple(member(capabilities, "elicitation") or ["form"])
    if method == "sampling/createMessage" and params.keys() & {"tools", "toolChoice"}:
        return "tools" in member(capabilities, "sampling")
    return {"sampling/createMessage": "sampling", "roots/list": "roots"}.get(method) in capabilities


def parse_object(body: bytes) -> Json:
    try:
        message = strict_json.loads(body)
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"The body is not strict JSON: {str(error)[:200]}.") from None
    if not isinstance(message, dict):
        raise RpcError(INVALID_REQUEST, "Send one JSON-RPC object. Batches are not part of MCP.")
    return message


def as_request(message: Json) -> RpcRequest:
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
