"""Every request passes here on its way to the server, and every message on its way back."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection

from mcpweir_core.client.connection import Reply, Route, reply_with
from mcpweir_core.wire import eras
from mcpweir_core.wire.messages import Json, RpcRequest, member, named_entries, without
from mcpweir_gateway.client import Client
from mcpweir_gateway.outbound import completed_uri
from mcpweir_gateway.passage import Passage, described
from mcpweir_gateway.refusals import RefusedCallError
from mcpweir_gateway.services import Services
from mcpweir_gateway.shields.calls import ShieldedCalls
from mcpweir_gateway.shields.scope import ShieldScope
from mcpweir_gateway.upstream import Upstream
from mcpweir_policies.decisions import Target
from mcpweir_policies.shields.handles import ShieldError
from mcpweir_policies.shields.section import Lists

T = TypeVar("T")
Use = tuple[Target, Sequence[Json]]


class Shielding:
    def __init__(self, upstream: Upstream, services: Services) -> None:
        self._upstream = upstream
        self._server = upstream.name
        self._store = services.store
        self._in_force = services.in_force
        self._scope = ShieldScope(upstream, services)
        self._calls = ShieldedCalls(upstream, services, self._scope)
        upstream.before_closing.push_async_callback(self._calls.close)

    async def request(self, client: Client, passage: Passage, route: Route) -> Reply:
        """For a policy that has shields."""
        request, call, verdict = passage.request, passage.call, passage.verdict
        wanted = member(request.params, "notifications") if request.method == "subscriptions/listen" else {}
        if uris := wanted.get("resourceSubscriptions"):
            wanted["resourceSubscriptions"] = await self._own(client, uris, self._resource)
        if call and verdict and verdict.shields:
            try:
                reply = await self._calls.send(call, verdict, request, route)
            except ShieldError as error:
                details = described(client, call.target)
                self._store.audit.note(
                    "shield.stopped", **details, rules=error.decision.rules, why=str(error)
                )
                raise RefusedCallError(str(error)) from None
        else:
            reply = await self._upstream.request(client, request, route)
        if request.method == "completion/complete":
            return await self._completion(client, request, reply)
        if "error" in reply.message and request.method.startswith("tasks/"):
            (target,) = passage.tasks.values()
            if (use := self._scope.assumed(client, target)).lists:
                reply.message["error"] = use.screen_error(reply.message["error"])
                return reply._replace(raw=None)
        if "result" not in reply.message or request.method == "tools/call":
            return reply
        await self._narrow(client, passage, reply.message["result"])
        return reply._replace(raw=None)

    async def notification(self, client: Client, passage: Passage, message: Json) -> Json | None:
        method, params = message["method"], member(message, "params")
        if method == eras.RESOURCE_UPDATED:
            return message if await self._own(client, [str(params.get("uri"))], self._resource) else None
        if method.startswith("notifications/tasks"):
            if target := passage.tasks.get(str(params.get("taskId"))):
                await self._task(client, passage, target, params)
        elif passage.verdict and any(isinstance(each, Lists) for each in passage.verdict.shields):
            # What a server says while it goes through everyone's entries cannot be filtered.
            is_progress = method == "notifications/progress"
            return message | {"params": without(params, "message")} if is_progress else None
        return message

    async def _narrow(self, client: Client, passage: Passage, result: Json) -> None:
        method = passage.request.method
        if method == "tasks/get":
            ((result["taskId"], target),) = passage.tasks.items()
            await self._task(client, passage, target, result)
        elif method.startswith("tasks/"):  # an acknowledgement, though some servers send the whole task
            for key in result.keys() - {"resultType"}:
                del result[key]
        elif method in ("resources/list", "resources/read"):
            for key in result.keys() & {"resources", "contents"}:
                entries = named_entries(result[key], "uri")
                result[key] = await self._own(client, entries, lambda entry: self._resource(entry["uri"]))

    async def _completion(self, client: Client, request: RpcRequest, reply: Reply) -> Reply:
        """A total or an error would tell, letter by letter, which handles the other users have."""
        params, values = request.params, member(reply.message, "result", "completion").get("values")
        offered, sample = values if isinstance(values, list) else [], self._completed(params, "x")
        own = await self._own(client, offered, lambda value: self._completed(params, value))
        if own == offered and not self._scope.assumed(client, *sample).takes:
            return reply
        # A server may go by the argument's name alone, and then the URI says nothing of the values.
        is_in_uri = sample != self._completed(params, "y")
        return reply_with(request, {"completion": {"values": own if is_in_uri else []}})

    async def _task(self, client: Client, passage: Passage, target: Target, task: Json) -> None:
        await self._calls.task_results.handle(
            client, passage.request, self._scope.assumed(client, target), task
        )

    async def _own(self, client: Client, items: list[T], use_of: Callable[[T], Use]) -> list[T]:
        """Those whose use would need no handle but the caller's."""

        def sift(connection: Connection) -> list[T]:
            uses = [self._scope.assumed(client, *use_of(item)) for item in items]
            needs = [{handle for _, found in use.taken() for handle in found} for use in uses]
            usable = self._scope.owners(client).usable(connection, set[Any]().union(*needs))
            return [item for item, needed in zip(items, needs, strict=True) if needed <= usable.keys()]

        return await self._store.database.read(sift)

    def _resource(self, uri: str) -> Use:
        return Target(self._server, "resources", uri), ()

    def _completed(self, params: Json, value: object) -> Use:
        if "uri" in params["ref"]:
            return self._resource(completed_uri(params, value))
        arguments = member(params, "context", "arguments") | {
            str(member(params, "argument").get("name")): value
        }
        return Target(self._server, "prompts", params["ref"]["name"]), [arguments]
