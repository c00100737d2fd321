"""What a caller gets to see of a server's messages, and what the gateway learns from them."""

import contextlib
import re
import time
from typing import Any

from mcpweir_core import strict_json
from mcpweir_core.client.connection import Reply, ServerError
from mcpweir_core.client.stateless_http import StatelessHttp
from mcpweir_core.durations import HOUR
from mcpweir_core.encoding import new_id
from mcpweir_core.errors import UnavailableError
from mcpweir_core.wire import eras
from mcpweir_core.wire.header_annotations import annotations_of
from mcpweir_core.wire.messages import Json, member, named_entries
from mcpweir_gateway import older_errors, seals
from mcpweir_gateway.client import Client
from mcpweir_gateway.inbound import SUPPORTED_VERSIONS
from mcpweir_gateway.passage import Call, Passage
from mcpweir_gateway.services import Services
from mcpweir_gateway.upstream import Upstream
from mcpweir_policies.decisions import Hints, Target
from mcpweir_policies.definitions import Definition
from mcpweir_policies.patterns import Kind

# Method: the result's list, the kind of its entries, and the key that names one.
LISTS: dict[str, tuple[str, Kind, str]] = {
    "tools/list": ("tools", "tools", "name"),
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resourceTemplates", "resources", "uriTemplate"),
}
_VARIABLE = re.compile(r"\{[+#]?([\w.%-]+)\*?\}")
_SERVER_STATE_SECONDS = HOUR


class Outbound:
    def __init__(self, upstream: Upstream, services: Services) -> None:
        self._upstream = upstream
        self._server = upstream.name
        self._store = services.store
        self._in_force = services.in_force

    async def notification(self, client: Client, passage: Passage, message: Json) -> Json | None:
        """The message as the caller may have it, or None if it is not for them."""
        method, params = message["method"], member(message, "params")
        if method == eras.RESOURCE_UPDATED:
            uri = params.get("uri")
            is_readable = isinstance(uri, str) and self._in_force.policy.may_read(
                client.caller, self._server, uri
            )
            return message if is_readable else None
        if method == "notifications/elicitation/complete" and not client.session:
            return None  # 2026-07-28 has none
        if method.startswith("notifications/tasks"):
            if (target := passage.tasks.get(str(params.get("taskId")))) is None:
                return None
            await self._task(client, passage, target, params, params["taskId"])
        elif method == eras.ACKNOWLEDGED and "taskIds" in (honoured := member(params, "notifications")):
            agreed = honoured["taskIds"] if isinstance(honoured["taskIds"], list) else []
            scope = await self._upstream.task_scope(client, passage.request.capabilities)
            honoured["taskIds"] = [
                seals.task_id_for(self._store, client, scope, target.name, own_id)
                for own_id, target in passage.tasks.items()
                if own_id in agreed
            ]
        return message

    async def reply(self, client: Client, passage: Passage, reply: Reply) -> Reply:
        request, call = passage.request, passage.call
        if "error" in reply.message and not client.session:
            reply = older_errors.modernized(request, reply, may_ask=call is not None)
        if (result := reply.message.get("result")) is None:
            return reply
        result_type = result.get("resultType")
        if call and result_type == "input_required":
            self._wrap_state(passage, call, result)
        elif call and result_type == "task" and request.method == "tools/call":
            await self._task(client, passage, call.target, result, result.get("taskId"))
        elif call and request.method == "tools/call":
            if passage.sources:
                await self._learn(passage, call, result)
            return reply
        elif request.method == "tasks/get":
            ((own_id, target),) = passage.tasks.items()
            await self._task(client, passage, target, result, own_id)
        await self._narrow(client, passage, result)
        return reply._replace(raw=None)

    def _wrap_state(self, passage: Passage, call: Call, result: Json) -> None:
        """So that only this caller can go on, only with this call, and without being asked again."""
        if passage.paid_under or result.get("requestState") is not None:
            state = seals.State(
                "server",
                time.time() + _SERVER_STATE_SECONDS,
                passage.paid_under,
                new_id() if passage.paid_under else "",
                passage.round + 1,
                result.get("requestState"),
                list(member(result, "inputRequests")),
            )
            result["requestState"] = seals.seal_state(self._store, call, state)

    async def _learn(self, passage: Passage, call: Call, result: Json) -> None:
        with contextlib.suppress(UnavailableError):  # the call has run, and trusting less is safe
            for ledger, sources in passage.sources:
                await self._store.database.write(
                    ledger.observe, call.client.caller, call.target, sources, _structured(result)
                )

    async def _task(self, client: Client, passage: Passage, target: Target, task: Json, own_id: Any) -> None:
        """A result that comes through a task is handled like that of the call itself."""
        if not isinstance(own_id, str):
            raise ServerError("made a task without an id")
        scope = await self._upstream.task_scope(client, passage.request.capabilities)
        task["taskId"] = seals.task_id_for(self._store, client, scope, target.name, own_id)
        for ledger in self._in_force.ledgers(self._store) if task.get("status") != "working" else ():
            if sources := ledger.sources_of_task(client.caller, target):
                result = _structured(member(task, "result"))
                await self._store.database.write(ledger.observe, client.caller, target, sources, result)

    async def _narrow(self, client: Client, passage: Passage, result: Json) -> None:
        request, policy = passage.request, self._in_force.policy
        method = request.method
        if method in LISTS:
            field, kind, key = LISTS[method]
            entries = named_entries(result.get(field), key)
            if kind != "resources":
                link = await self._upstream.link(client, request.capabilities)
                link.catalogs[kind].notice(entries)
                if client.session and isinstance(link.connection, StatelessHttp):
                    # The gateway sets the headers for an older client, and so must reject these for it.
                    entries = [each for each in entries if not any(one.fault for one in annotations_of(each))]
            result[field] = [
                policy.as_shown(client.caller, target, entry)
                for entry in entries
                if (hints := self._hints(kind, entry))
                and policy.could_allow(client.caller, target := Target(self._server, kind, entry[key], hints))
            ]
        elif method == "resources/read" and "contents" in result:
            # Reading a folder can return its files, each under a URI of its own.
            result["contents"] = [
                entry
                for entry in named_entries(result["contents"], "uri")
                if entry["uri"] == request.params["uri"] or self._is_covered(client, passage, entry["uri"])
            ]
        elif method == "completion/complete" and "uri" in request.params["ref"]:
            self._narrow_completion(client, request.params, result.get("completion"))
        elif method == "server/discover":
            result["supportedVersions"] = SUPPORTED_VERSIONS
            pins = self._in_force.lock.pins_of(self._server)
            if pins and result.get("instructions") not in pins.instructions:
                result.pop("instructions", None)
        if method in LISTS or "cacheScope" in result:
            # A shared cache would hand it to callers that the policy refuses.
            result["cacheScope"] = "private"

    def _is_covered(self, client: Client, passage: Passage, uri: str) -> bool:
        """Whether reading it would need nothing beyond what the read that returned it has been through."""
        verdict = self._in_force.policy.judge(client.caller, Target(self._server, "resources", uri), {})
        return verdict.decision.allowed and bool(
            passage.verdict and verdict.stateful <= passage.verdict.stateful
        )

    def _hints(self, kind: Kind, entry: Json) -> Hints | None:
        """None for what is withheld until it is pinned again."""
        pins = None if kind == "resources" else self._in_force.lock.pins_of(self._server)
        return pins.hints_of(kind, Definition(entry)) if pins else Hints()

    def _narrow_completion(self, client: Client, params: Json, completion: Any) -> None:
        """A suggested value names a resource, once it is put into the template."""
        if not (isinstance(completion, dict) and isinstance(completion.get("values"), list)):
            return
        offered = completion["values"]

        def is_shown(value: object) -> bool:
            policy, target = (
                self._in_force.policy,
                Target(self._server, "resources", completed_uri(params, value)),
            )
            return policy.could_allow(client.caller, target) and not policy.lacking_scopes(
                client.caller, target
            )

        completion["values"] = list(filter(is_shown, offered))
        if completion["values"] != offered:
            completion.pop("total", None)


def completed_uri(params: Json, value: object) -> str:
    name, chosen = params["argument"]["name"], member(params, "context", "arguments")
    return _VARIABLE.sub(
        lambda use: str(value if use[1] == name else chosen.get(use[1], use[0])), params["ref"]["uri"]
    )


def _structured(result: Json) -> Any:
    """Older servers have no `structuredContent`, and send JSON as their only text."""
    if result.get("isError"):
        return None
    content = result.get("content")
    if "structuredContent" not in result and isinstance(content, list) and len(content) == 1:
        with contextlib.suppress(ValueError):
            return strict_json.loads(str(member(content[0]).get("text")).encode())
    return result.get("structuredContent")
