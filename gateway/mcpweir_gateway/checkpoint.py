"""The one place where a request is judged. A method that is not named here is never forwarded."""

import logging

from mcpweir_core import asgi
from mcpweir_core.text import visible
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire.messages import (
    INVALID_PARAMS,
    META_CAPABILITIES,
    METHOD_NOT_FOUND,
    Json,
    RpcError,
    RpcRequest,
)
from mcpweir_gateway.argument_reading import InvalidArgumentsError
from mcpweir_gateway.catalog import Catalog
from mcpweir_gateway.inbound import exact_keys, string
from mcpweir_gateway.outbound import LISTS, hide_tasks
from mcpweir_policies.engine import MAX_NAME_LENGTH, Decision, Policy, Target
from mcpweir_policies.rules import Kind

log = logging.getLogger(__name__)

_NOUNS = {"tools": "tool", "resources": "resource", "prompts": "prompt"}
_MAX_SUBSCRIPTIONS = 1000
_MAX_SUBSCRIPTION_TEXT = 64 * 1024
_PLAIN_META_KEYS = frozenset({"progressToken", "traceparent", "tracestate", "baggage"})


class RefusedCallError(Exception):
    """Answered as an `isError` result, which the model can read and adapt to."""


class Checkpoint:
    def __init__(self, server: str, policy: Policy, catalog: Catalog) -> None:
        self._server = server
        self._policy = policy
        self._catalog = catalog

    async def admit(self, caller: Caller, request: RpcRequest, headers: asgi.Headers) -> dict[str, str]:
        """Raise, or return further headers to send. The request may be narrowed in place."""
        params = request.params
        # Frameworks take orders from other plain keys. FastMCP's can pick another version of a tool.
        params["_meta"] = {
            key: value for key, value in params["_meta"].items() if "/" in key or key in _PLAIN_META_KEYS
        }
        hide_tasks(params["_meta"][META_CAPABILITIES])
        match request.method:
            case "tools/call":
                return await self._call_tool(caller, params, headers)
            case "prompts/get":
                self._get(caller, "prompts", string(params, "name"), _text_arguments(params))
            case "resources/read":
                self._get(caller, "resources", string(params, "uri"), {})
            case "completion/complete":
                self._complete(caller, params)
            case "subscriptions/listen":
                self._listen(caller, params)
            case method if method != "server/discover" and method not in LISTS:
                raise RpcError(METHOD_NOT_FOUND, "Method not found.", status=404)
        return {}

    async def _call_tool(self, caller: Caller, params: Json, headers: asgi.Headers) -> dict[str, str]:
        target, arguments = self._visible(caller, "tools", params["name"]), _arguments(params)
        schema = await self._catalog.schema_of(target.name)
        if schema is None:
            raise _unknown(target)
        mirrored = schema.checked_headers(arguments, headers)
        try:
            schema.validate(arguments)
            readings = schema.readings(arguments) if self._policy.reads_arguments(target) else [arguments]
        except InvalidArgumentsError as error:
            raise RefusedCallError(f"Invalid arguments: {error}") from None
        for reading in readings:
            if refusal := self._refusal(caller, target, reading):
                raise RefusedCallError(refusal)
        return mirrored

    def _get(self, caller: Caller, kind: Kind, name: str, arguments: Json) -> None:
        target = Target(self._server, kind, name)
        if refusal := self._refusal(caller, target, arguments):
            is_listed = self._policy.could_allow(caller, target)
            raise RpcError(INVALID_PARAMS, refusal) if is_listed else _unknown(target)

    def _complete(self, caller: Caller, params: Json) -> None:
        reference = exact_keys(params.get("ref"), ("type", "name", "uri"), "ref")
        if reference.keys() >= {"name", "uri"}:
            raise RpcError(INVALID_PARAMS, "'ref' must have a name or a uri, not both.")
        if reference.get("type") == "ref/prompt":
            self._visible(caller, "prompts", string(reference, "name"))
        elif reference.get("type") == "ref/resource":
            self._visible(caller, "resources", string(reference, "uri"))
            string(exact_keys(params.get("argument"), ("name", "value"), "argument"), "name")
            chosen = _text_arguments(exact_keys(params.get("context") or {}, ("arguments",), "context"))
            if sum(map(len, chosen.values())) * reference["uri"].count("{") > MAX_NAME_LENGTH:
                raise RpcError(
                    INVALID_PARAMS, f"The URI would exceed the limit of {MAX_NAME_LENGTH} characters."
                )
        else:
            raise RpcError(INVALID_PARAMS, "'ref' must be of type ref/prompt or ref/resource.")

    def _listen(self, caller: Caller, params: Json) -> None:
        wanted = exact_keys(params.get("notifications"), ("resourceSubscriptions",), "notifications")
        uris = wanted.get("resourceSubscriptions")
        if uris is None:
            return
        if not (isinstance(uris, list) and all(isinstance(uri, str) for uri in uris)):
            raise RpcError(INVALID_PARAMS, "'resourceSubscriptions' must be a list of strings.")
        if len(uris) > _MAX_SUBSCRIPTIONS or sum(map(len, uris)) > _MAX_SUBSCRIPTION_TEXT:
            raise RpcError(
                INVALID_PARAMS, "'resourceSubscriptions' exceeds the limit of 1,000 URIs or 64 KiB."
            )
        # The server's acknowledgement tells the client which ones are left.
        wanted["resourceSubscriptions"] = [
            uri for uri in uris if self._policy.may_read(caller, self._server, uri)
        ]

    def _visible(self, caller: Caller, kind: Kind, name: str) -> Target:
        """What lists hide from this caller is answered as if it did not exist."""
        target = Target(self._server, kind, name)
        if not self._policy.could_allow(caller, target):
            _log_refusal(caller, target, self._policy.decide(caller, target, {}))
            raise _unknown(target)
        return target

    def _refusal(self, caller: Caller, target: Target, arguments: Json) -> str | None:
        decision = self._policy.decide(caller, target, arguments)
        if decision.allowed:
            return None
        _log_refusal(caller, target, decision)
        return f"Refused by policy{f' rule {decision.rule!r}' if decision.rule else ''}: {decision.reason}"


def _arguments(params: Json) -> Json:
    arguments = params.get("arguments")
    return {} if arguments is None else exact_keys(arguments, (), "arguments")


def _text_arguments(params: Json) -> Json:
    """No schema says which spelling counts, so there must be only one."""
    arguments = _arguments(params)
    if len({key.casefold() for key in arguments}) < len(arguments):
        raise RpcError(INVALID_PARAMS, "Two keys in 'arguments' differ only by case.")
    if not all(isinstance(value, str) for value in arguments.values()):
        raise RpcError(INVALID_PARAMS, "The values in 'arguments' must be strings.")
    return arguments


def _unknown(target: Target) -> RpcError:
    return RpcError(INVALID_PARAMS, f"Unknown {_NOUNS[target.kind]}: {visible(target.name, 200)}")


def _log_refusal(caller: Caller, target: Target, decision: Decision) -> None:
    # A URI carries values, as arguments do, so it stays out of the log.
    name = "" if target.kind == "resources" else f" {visible(target.name, 100)!r}"
    noun = _NOUNS[target.kind]
    log.info("Refused %s%s on %s to %s, rule %r", noun, name, target.server, caller.name, decision.rule)
