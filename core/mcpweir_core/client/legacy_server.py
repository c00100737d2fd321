"""A server of 2025-11-25 or earlier, made to look like one of 2026-07-28.

Such a server asks its questions in the middle of a call. The call is then held here, and the client gets
`input_required`, with a `requestState` that names the held call.
"""

import asyncio
from typing import NamedTuple

from mcpweir_core.client.channel import Call, Channel
from mcpweir_core.client.connection import Reply, Route, reply_with
from mcpweir_core.client.legacy_subscriptions import LegacySubscriptions
from mcpweir_core.durations import MINUTE
from mcpweir_core.encoding import new_id
from mcpweir_core.wire import eras, messages
from mcpweir_core.wire.messages import LOG_LEVELS, Json, RpcError, RpcRequest, member, without

_HOLD_SECONDS = 10 * MINUTE
_CHECK_SECONDS = 0.5
_MAX_HELD = 100
_MODERN_META = (
    messages.META_VERSION,
    messages.META_CAPABILITIES,
    messages.META_CLIENT,
    messages.META_LOG_LEVEL,
    messages.META_RELATED_TASK,
)


class _Question(NamedTuple):
    call: Call
    message: Json
    expiry: asyncio.Task[None]

    @property
    def key(self) -> str:
        return f"request-{self.message['id']}"

    @property
    def input_requests(self) -> Json:
        params = eras.unrelated(member(self.message, "params"))
        return {self.key: {"method": self.message["method"], "params": params}}

    def response(self, answer: Json) -> Json:
        envelope = {"jsonrpc": "2.0", "id": self.message["id"]}
        if answer.keys() == {"error"}:
            return envelope | {"error": member(answer, "error")}
        if task := member(self.message, "params", "_meta", messages.META_RELATED_TASK):
            answer = answer | {"_meta": member(answer, "_meta") | {messages.META_RELATED_TASK: task}}
        return envelope | {"result": answer}


class LegacyServer:
    def __init__(self, channel: Channel, greeting: Json) -> None:
        self._channel = channel
        self._greeting = greeting
        self._capabilities = member(greeting, "capabilities")
        self._subscriptions = LegacySubscriptions(channel, self._capabilities)
        self._has_tasks = "call" in member(self._capabilities, "tasks", "requests", "tools")
        self._task_only_tools: set[object] = set()
        self._held: dict[str, _Question] = {}
        self._log_level = len(LOG_LEVELS)

    @property
    def greeting(self) -> Json:
        """Its own answer to `initialize`."""
        return self._greeting

    @property
    def is_open(self) -> bool:
        return self._channel.is_open

    @property
    def is_busy(self) -> bool:
        return self._channel.is_busy

    @property
    def list_changes(self) -> int:
        return self._channel.list_changes

    async def send_raw(self, data: bytes) -> int | None:
        return await self._channel.send_raw(data)

    def abandon(self, tag: str) -> None:
        for state in [state for state, question in self._held.items() if question.call.route.tag == tag]:
            self._release(state)

    async def close(self) -> None:
        for state in list(self._held):
            self._release(state)
        await self._channel.close()

    async def request(self, request: RpcRequest, route: Route) -> Reply:
        match request.method:
            case "server/discover":
                reply = reply_with(request, self._discovery())
            case "subscriptions/listen":
                return await self._subscriptions.listen(request, route)
            case "tasks/get":
                reply = await self._get_task(request, route)
            case "tasks/update":
                await self._answer(f"task {request.params['taskId']}", request, keep_call=False)
                reply = reply_with(request, {})
            case _ if "requestState" in request.params:
                reply = await self._resume(request, route)
            case _:
                reply = await self._follow(await self._begin(request, route), request, route, new_id())
        if "result" not in reply.message:
            return reply
        result = self._modernized(request, reply.message["result"])
        return reply._replace(message=reply_with(request, result).message)

    def _discovery(self) -> Json:
        capabilities = eras.without_tasks(self._capabilities)
        return {
            "supportedVersions": [messages.PROTOCOL_VERSION],
            "capabilities": eras.with_tasks(capabilities) if self._has_tasks else capabilities,
            "_meta": {messages.META_SERVER: member(self._greeting, "serverInfo")},
            **{key: self._greeting[key] for key in ("instructions",) if key in self._greeting},
        }

    async def _begin(self, request: RpcRequest, route: Route) -> Call:
        meta = without(request.params["_meta"], *_MODERN_META)
        params = without(request.params, "_meta", "inputResponses") | ({"_meta": meta} if meta else {})
        if request.method == "tools/call" and params["name"] in self._task_only_tools:
            if not eras.has_tasks(request.capabilities):
                raise eras.tasks_required()
            params.setdefault("task", {})
        if not (self._has_tasks and eras.has_tasks(request.capabilities)):
            params.pop("task", None)
        if (level := _log_level(request)) < self._log_level and "logging" in self._capabilities:
            self._log_level = level
            setting = RpcRequest(0, "logging/setLevel", {"level": LOG_LEVELS[level]})
            await self._channel.request(setting, Route())
        return await self._channel.begin(request.method, params, route)

    async def _follow(self, call: Call, request: RpcRequest, route: Route, state: str) -> Reply:
        """Up to the call's response, or to a question, which is then held under `state`."""
        try:
            while "method" in (message := await self._channel.next_message(call, request)):
                method, params = message["method"], member(message, "params")
                if "id" not in message:
                    if (
                        method != "notifications/message"
                        or params.get("level") in LOG_LEVELS[_log_level(request) :]
                    ):
                        await route.notify(message)
                elif (
                    messages.can_answer(request.capabilities, method, params) and len(self._held) < _MAX_HELD
                ):
                    self._release(state)
                    expiry = asyncio.create_task(self._release_in_time(state, route))
                    self._held[state], call.is_held = _Question(call, message, expiry), True
                    return self._ask(request, state)
                else:
                    await self._channel.refuse(message)
        except BaseException:
            self._channel.end(call)
            raise
        self._channel.end(call)
        return Reply(message, was_streamed=call.was_streamed)

    def _ask(self, request: RpcRequest, state: str) -> Reply:
        asked = {"inputRequests": self._held[state].input_requests, "requestState": state}
        return reply_with(
            request, {"resultType": "input_required", **asked, "_meta": {eras.RELAYS_ERRORS: True}}
        )

    async def _resume(self, request: RpcRequest, route: Route) -> Reply:
        state = str(request.params["requestState"])
        if state not in self._held:
            raise RpcError(messages.INVALID_PARAMS, "The server no longer waits for this answer. Start anew.")
        call = await self._answer(state, request, keep_call=True)
        return await self._follow(call, request, route, new_id()) if call else self._ask(request, state)

    async def _answer(self, state: str, request: RpcRequest, *, keep_call: bool) -> Call | None:
        question = self._held.get(state)
        answer = member(request.params, "inputResponses").get(question.key) if question else None
        if not (question and isinstance(answer, dict)):
            return None
        self._held.pop(state).expiry.cancel()
        is_sent = question.call.is_held = False
        try:
            if not question.call.has_failed:  # or it would run on, while the client is told that it failed
                await self._channel.send(question.response(answer))
            is_sent = True
        finally:
            if not (is_sent and keep_call):
                self._channel.end(question.call)
        return question.call

    async def _release_in_time(self, state: str, route: Route) -> None:
        for _ in range(int(_HOLD_SECONDS / _CHECK_SECONDS)):
            await asyncio.sleep(_CHECK_SECONDS)
            if route.is_revoked():
                break
        self._release(state)

    def _release(self, state: str) -> None:
        if question := self._held.pop(state, None):
            question.expiry.cancel()
            failure = RpcError(messages.INTERNAL_ERROR, "The client did not answer.")
            self._channel.send_later(failure.message_for(question.message["id"]))
            self._channel.end(question.call)

    async def _get_task(self, request: RpcRequest, route: Route) -> Reply:
        """Before 2026-07-28, a task's result and its questions come only through `tasks/result`."""
        state = f"task {request.params['taskId']}"
        reply = await self._follow(await self._begin(request, route), request, route, new_id())
        if "error" in reply.message:
            return reply
        task = eras.modern_task(reply.message["result"])
        if task.get("status") != "input_required":
            self._release(state)
        if task.get("status") in ("completed", "failed", "input_required") and state not in self._held:
            fetch = request._replace(method="tasks/result")
            outcome = (await self._follow(await self._begin(fetch, route), fetch, route, state)).message
            if "error" in outcome:
                task |= {"status": "failed", "error": outcome["error"]}
            elif state not in self._held:
                task |= {"status": "completed", "result": eras.unrelated(outcome["result"])}
        if state in self._held:
            task |= {"status": "input_required", "inputRequests": self._held[state].input_requests}
        return reply_with(request, task)

    def _modernized(self, request: RpcRequest, result: Json) -> Json:
        if request.method == "tools/list" and isinstance(result.get("tools"), list):
            self._task_only_tools.update(
                str(tool.get("name"))
                for tool in result["tools"]
                if member(tool, "execution").get("taskSupport") == "required"
            )
        if request.method == "tools/call" and "taskId" in member(result, "task"):
            return {"resultType": "task", **eras.modern_task(result["task"])}
        if request.method == "tasks/cancel":
            return {}
        if request.method in eras.CACHEABLE and "requestState" not in result:
            return {"ttlMs": 0, "cacheScope": "private", **result}
        return result


def _log_level(request: RpcRequest) -> int:
    level = request.params["_meta"].get(messages.META_LOG_LEVEL)
    return LOG_LEVELS.index(level) if level in LOG_LEVELS else len(LOG_LEVELS)
