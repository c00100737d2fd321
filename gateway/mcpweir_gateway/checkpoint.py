"""The one place where a request is judged. A method that is not named here is never forwarded."""

from mcpweir_core.asgi import Headers
from mcpweir_core.wire import eras, messages
from mcpweir_core.wire.messages import INVALID_PARAMS, Json, RpcError, RpcRequest
from mcpweir_gateway import seals
from mcpweir_gateway.admission import Admission
from mcpweir_gateway.client import Client
from mcpweir_gateway.inbound import exact_keys, rebuilt_mirrors, string, strings
from mcpweir_gateway.outbound import LISTS
from mcpweir_gateway.passage import Call, Passage
from mcpweir_gateway.services import Services
from mcpweir_gateway.shields.scope import ShieldScope
from mcpweir_gateway.upstream import Upstream
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.patterns import Kind
from mcpweir_policies.plans import MAX_NAME_LENGTH

MAX_SUBSCRIPTIONS = 1000
MAX_SUBSCRIPTION_TEXT = 64 * 1024

_PARAMS = frozenset(
    {
        *("_meta", "name", "uri", "arguments", "inputResponses", "requestState", "cursor"),
        *("ref", "argument", "context", "notifications", "taskId", "task"),
    }
)
_META = frozenset(
    {
        *(messages.META_VERSION, messages.META_CAPABILITIES, messages.META_CLIENT, messages.META_LOG_LEVEL),
        *(messages.META_RELATED_TASK, "progressToken"),
    }
)
_PLAIN_META_KEYS = frozenset({"progressToken", "traceparent", "tracestate", "baggage"})
_ASKING_METHODS = ("tools/call", "prompts/get", "resources/read")
_NOT_LISTED = Decision("deny", (), "The server does not list it.")
_NOT_PINNED = Decision("deny", (), "It is new or has changed since it was pinned.")


class Checkpoint:
    def __init__(self, upstream: Upstream, services: Services) -> None:
        self._upstream = upstream
        self._server = upstream.name
        self._store = services.store
        self._in_force = services.in_force
        self._privacy = services.privacy
        self._admission = Admission(services, ShieldScope(upstream, services))

    async def admit(self, client: Client, request: RpcRequest, headers: Headers) -> Passage:
        request = RpcRequest(request.id, request.method, params := _plain_params(request))
        match request.method:
            case "tools/call":
                call = await self._call(client, request, "tools", string(params, "name"), _arguments(params))
                schema, sent = call.definition.schema if call.definition else None, call.arguments
                if self._in_force.policy.file.private:
                    await self._privacy.restore(call)
                    params |= {"arguments": call.arguments} if call.restored else {}
                mirrors = schema and rebuilt_mirrors(
                    schema, sent, call.arguments, headers, required=not client.session
                )
                passage = await self._admission.admit(call, request)
                passage.headers = mirrors or {}
                return passage
            case "prompts/get":
                call = await self._call(client, request, "prompts", string(params, "name"), _texts(params))
                return await self._admission.admit(call, request)
            case "resources/read":
                params.pop("arguments", None)  # it has none to judge
                call = await self._call(client, request, "resources", string(params, "uri"), {})
                return await self._admission.admit(call, request)
            case "completion/complete":
                await self._complete(client, request)
            case "subscriptions/listen":
                return await self._listen(client, request)
            case "tasks/get" | "tasks/update" | "tasks/cancel":
                passage = await self._tasks(client, request, [string(params, "taskId")])
                if not passage.tasks:
                    raise RpcError(INVALID_PARAMS, "Unknown task.")
                (params["taskId"],) = passage.tasks
                return passage
            case method if method != "server/discover" and method not in LISTS:
                raise RpcError(messages.METHOD_NOT_FOUND, "Method not found.", status=404)
        return Passage(request)

    async def _call(
        self, client: Client, request: RpcRequest, kind: Kind, name: str, arguments: Json
    ) -> Call:
        """The call, if what it names is visible to the caller."""
        call = Call(client, Target(self._server, kind, name), arguments)
        pins = None if kind == "resources" else self._in_force.lock.pins_of(self._server)
        # What could never be allowed is refused without waking the server.
        forms = [call.target]
        if pins:
            forms = [Target(self._server, kind, name, hints) for hints in pins.all_hints_of(kind, name)]
        for call.target in forms:
            if self._in_force.policy.could_allow(client.caller, call.target):
                break
        else:
            raise await self._admission.hidden(call, None if forms else _NOT_PINNED)
        if kind == "tools" or pins:
            call.definition = await self._upstream.definition(
                client, request, kind, name, is_pinned=pins is not None
            )
            if call.definition is None:
                raise await self._admission.hidden(call, _NOT_LISTED)
            if pins:
                if (hints := pins.hints_of(kind, call.definition)) is None:
                    raise await self._admission.hidden(call, _NOT_PINNED)
                call.target = Target(self._server, kind, name, hints)
        return call

    async def _complete(self, client: Client, request: RpcRequest) -> None:
        params = request.params
        reference = exact_keys(params.get("ref"), ("type", "name", "uri"), "ref")
        if reference.keys() >= {"name", "uri"}:
            raise RpcError(INVALID_PARAMS, "'ref' must have a name or a uri, not both.")
        if reference.get("type") == "ref/prompt":
            call = await self._call(client, request, "prompts", string(reference, "name"), {})
            exact_keys(params.get("argument") or {}, ("name", "value"), "argument")
        elif reference.get("type") == "ref/resource":
            call = await self._call(client, request, "resources", string(reference, "uri"), {})
            string(exact_keys(params.get("argument"), ("name", "value"), "argument"), "name")
            chosen = _texts(exact_keys(params.get("context") or {}, ("arguments",), "context"))
            if sum(map(len, chosen.values())) * reference["uri"].count("{") > MAX_NAME_LENGTH:
                raise RpcError(
                    INVALID_PARAMS, f"The URI would exceed the limit of {MAX_NAME_LENGTH} characters."
                )
        else:
            raise RpcError(INVALID_PARAMS, "'ref' must be of type ref/prompt or ref/resource.")
        self._admission.admit_completion(call)

    async def _listen(self, client: Client, request: RpcRequest) -> Passage:
        """The server's acknowledgement tells the client what is left of its filter."""
        known = ("resourceSubscriptions", "taskIds", *eras.LIST_CHANGES)
        asked = exact_keys(request.params.get("notifications"), known, "notifications")
        wanted = request.params["notifications"] = {
            key: asked[key] for key in known if asked.get(key) is not None
        }
        passage = Passage(request)
        if "resourceSubscriptions" in wanted:
            uris = strings(wanted, "resourceSubscriptions", MAX_SUBSCRIPTIONS, MAX_SUBSCRIPTION_TEXT)
            wanted["resourceSubscriptions"] = self._admission.admit_subscriptions(client, self._server, uris)
        if "taskIds" in wanted:
            task_ids = strings(wanted, "taskIds", MAX_SUBSCRIPTIONS, 4 * MAX_SUBSCRIPTION_TEXT)
            passage = await self._tasks(client, request, task_ids)
            wanted["taskIds"] = list(passage.tasks)
        return passage

    async def _tasks(self, client: Client, request: RpcRequest, task_ids: list[str]) -> Passage:
        """Those that are the caller's own, and whose tool they may still use."""
        if not eras.has_tasks(request.capabilities):
            raise eras.tasks_required()
        passage, scope = Passage(request), await self._upstream.task_scope(client, request.capabilities)
        for task_id in task_ids:
            if opened := seals.open_task_id(self._store, client, scope, task_id):
                passage.task_calls.append(call := await self._call(client, request, "tools", opened[0], {}))
                passage.tasks[opened[1]] = call.target
        is_current = scope == await self._upstream.task_scope(client, request.capabilities)
        return passage if is_current else Passage(request)


def _plain_params(request: RpcRequest) -> Json:
    params = request.params
    if not _PARAMS.issuperset(params):  # nothing has judged the others
        params = {
            key: value for key, value in exact_keys(params, _PARAMS, "params").items() if key in _PARAMS
        }
    # Frameworks take orders from other plain keys. FastMCP's can pick another version of a tool.
    meta = {
        key: value
        for key, value in exact_keys(params["_meta"], _META, "_meta").items()
        if ("/" in key or key in _PLAIN_META_KEYS) and key != messages.META_RELATED_TASK
    }
    if "requestState" in params and (params["requestState"] is None or request.method not in _ASKING_METHODS):
        params = messages.without(params, "requestState")
    return params | {"_meta": meta}


def _arguments(params: Json) -> Json:
    arguments = params.get("arguments")
    return {} if arguments is None else exact_keys(arguments, (), "arguments")


def _texts(params: Json) -> Json:
    """No schema says which spelling counts, so there must be only one."""
    arguments = _arguments(params)
    if len({key.casefold() for key in arguments}) < len(arguments):
        raise RpcError(INVALID_PARAMS, "Two keys in 'arguments' differ only by case.")
    if not all(isinstance(value, str) for value in arguments.values()):
        raise RpcError(INVALID_PARAMS, "The values in 'arguments' must be strings.")
    return arguments
