"""The ways in which the gateway says no."""

from mcpweir_core.client.connection import Reply, reply_with
from mcpweir_core.text import visible
from mcpweir_core.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, RpcError, RpcRequest
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.engine import INVALID_ARGUMENTS

_NOUNS = {"tools": "tool", "resources": "resource", "prompts": "prompt"}


class RefusedCallError(RpcError):
    """A tool call gets this as an `isError` result, which the model can read and adapt to."""

    def __init__(self, text: str) -> None:
        super().__init__(INVALID_PARAMS, text)


class MissingScopeError(RpcError):
    def __init__(self, decision: Decision) -> None:
        super().__init__(INVALID_PARAMS, decision.reason, status=403)
        self.scopes = decision.missing_scopes


def as_reply(request: RpcRequest, refusal: RefusedCallError) -> Reply:
    if request.method != "tools/call":
        raise refusal
    return reply_with(request, {"content": [{"type": "text", "text": str(refusal)}], "isError": True})


def refused(decision: Decision) -> RpcError:
    if decision.missing_scopes:
        return MissingScopeError(decision)
    if decision.reason.startswith(INVALID_ARGUMENTS) and not decision.rule:
        return RefusedCallError(decision.reason)
    return RefusedCallError(
        f"Refused by policy{f' rule {decision.rule!r}' if decision.rule else ''}: {decision.reason}"
    )


def unknown(target: Target) -> RpcError:
    """What lists hide from a caller is answered as if it did not exist."""
    data = {"uri": target.name[:8192]} if target.kind == "resources" else None
    return RpcError(INVALID_PARAMS, f"Unknown {_NOUNS[target.kind]}: {visible(target.name, 200)}", data=data)


def unavailable() -> RpcError:
    return RpcError(
        INTERNAL_ERROR, "The gateway cannot check or log requests right now. Try again.", status=503
    )
