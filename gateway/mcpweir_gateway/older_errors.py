"""A server's error as a 2026-07-28 client may get it. Older servers use other codes, and pipes no status."""

from mcpweir_core.client.connection import Reply, reply_with
from mcpweir_core.wire import messages
from mcpweir_core.wire.messages import Json, RpcRequest, can_answer, member, named_entries, without

_KEY = "mcpweir-link-"
_RESOURCE_NOT_FOUND = -32002
_LINK_REQUIRED = -32042
_RESERVED = range(-32099, -32019)  # "Error Codes": of these, only the defined ones may be sent
_STATUSES = {
    messages.METHOD_NOT_FOUND: 404,
    messages.HEADER_MISMATCH: 400,
    messages.MISSING_CAPABILITY: 400,
    messages.UNSUPPORTED_PROTOCOL_VERSION: 400,
}


def modernized(request: RpcRequest, reply: Reply, *, may_ask: bool) -> Reply:
    error = reply.message["error"]
    code = error.get("code")
    if code == _LINK_REQUIRED and may_ask and (questions := _links(request, error)):
        if can_answer(request.capabilities, "elicitation/create", {"mode": "url"}):
            return reply_with(request, {"resultType": "input_required", "inputRequests": questions})
        required: Json = {"requiredCapabilities": {"elicitation": {"url": {}}}}
        error = error | {"code": messages.MISSING_CAPABILITY, "data": required}
    elif code == _RESOURCE_NOT_FOUND:
        error = error | {"code": messages.INVALID_PARAMS}
    elif type(code) is not int or (code in _RESERVED and code not in _STATUSES):
        error = without(error, "data") | {"code": messages.INTERNAL_ERROR}
    if error is not reply.message["error"]:
        reply = reply._replace(message=reply.message | {"error": error}, raw=None)
    status = _STATUSES.get(error["code"])
    return reply._replace(status=status, was_streamed=False) if status else reply


def _links(request: RpcRequest, error: Json) -> Json:
    """Empty once the user has declined, or they would be asked for ever."""
    answers = member(request.params, "inputResponses")
    if any(key.startswith(_KEY) and member(answers, key).get("action") != "accept" for key in answers):
        return {}
    return {
        f"{_KEY}{number}": {"method": "elicitation/create", "params": without(link, "elicitationId")}
        for number, link in enumerate(named_entries(member(error, "data").get("elicitations"), "url"))
    }
