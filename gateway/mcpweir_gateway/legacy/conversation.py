"""One request of an older client. What the gateway asks in rounds is put to that client in its stream."""

import asyncio
import contextlib
from collections.abc import Awaitable

from mcpweir_core.asgi import Headers
from mcpweir_core.client.connection import Notify, Reply, ignore
from mcpweir_core.durations import MINUTE
from mcpweir_core.encoding import new_id
from mcpweir_core.wire import eras, messages
from mcpweir_core.wire.messages import INTERNAL_ERROR, Json, RequestId, RpcError, RpcRequest, member, without
from mcpweir_gateway.asking import MAX_ROUNDS
from mcpweir_gateway.client import Client
from mcpweir_gateway.gateway import Gateway
from mcpweir_gateway.legacy.sessions import Session

_ANSWER_SECONDS = 10 * MINUTE
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2


class Conversation:
    def __init__(
        self, gateway: Gateway, client: Client, session: Session, request_id: RequestId, notify: Notify
    ) -> None:
        self._gateway = gateway
        self._client = client._replace(session=session.key, call_tag=f"{session.key} {request_id!r}")
        self._session = session
        self._request_id = request_id
        self._notify = notify
        self._progress_base = self._progress_reached = 0
        self._question_meta: Json = {}

    async def send(self, method: str, params: Json, headers: Headers | None = None) -> Json:
        """One round. An error from the server is raised."""
        preferences = self._session.preferences
        meta = params.get("_meta") or {}
        if not isinstance(meta, dict):
            raise RpcError(messages.INVALID_PARAMS, "'_meta' must be an object.")
        meta = meta | {
            messages.META_VERSION: messages.PROTOCOL_VERSION,
            messages.META_CAPABILITIES: eras.with_tasks(preferences.capabilities),
            messages.META_LOG_LEVEL: preferences.log_level,
            **({messages.META_CLIENT: preferences.client_info} if preferences.client_info else {}),
        }
        request = RpcRequest(self._request_id, method, params | {"_meta": meta})
        return _result(await self._gateway.answer(self._client, request, headers or {}, self._pass_on))

    async def complete(self, method: str, params: Json, headers: Headers) -> Json:
        """As many rounds as it takes."""
        params, retry = without(params, "requestState", "inputResponses"), dict[str, object]()
        for _ in range(MAX_ROUNDS):
            result = await self.send(method, params | retry, headers)
            if result.get("resultType") != "input_required":
                return result
            # A retry needs an id of its own, and its progress must go on from what the client has seen.
            self._request_id, self._progress_base = f"mcpweir-{new_id()}", self._progress_reached
            retry = {key: result[key] for key in ("requestState",) if key in result}
            if asked := member(result, "inputRequests"):
                relays_errors = eras.RELAYS_ERRORS in member(result, "_meta")
                retry["inputResponses"] = await self._answers(asked, relays_errors=relays_errors)
            else:
                await asyncio.sleep(_FIRST_PAUSE_SECONDS)
        raise RpcError(INTERNAL_ERROR, f"The server asked for input more than {MAX_ROUNDS} times.")

    async def outcome_of(self, task_id: str, *, is_known_to_client: bool) -> Json:
        """Poll a task to its end, and answer its questions on the way."""
        self._question_meta = {messages.META_RELATED_TASK: {"taskId": task_id}} if is_known_to_client else {}
        answered: set[str] = set()
        pause = _FIRST_PAUSE_SECONDS
        while True:
            task = await self.send("tasks/get", {"taskId": task_id})
            if task.get("status") == "completed":
                return member(task, "result")
            if task.get("status") not in ("working", "input_required"):
                failure = member(task, "error") or {"message": "The task was cancelled or has failed."}
                return _result(Reply({"error": failure}))
            if asked := without(member(task, "inputRequests"), *answered):
                answered.update(asked)
                await self.send(
                    "tasks/update", {"taskId": task_id, "inputResponses": await self._answers(asked)}
                )
                pause = _FIRST_PAUSE_SECONDS
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)

    async def cancel_task(self, task_id: str) -> None:
        self._notify = ignore
        with contextlib.suppress(RpcError, TimeoutError):
            async with asyncio.timeout(_LONGEST_PAUSE_SECONDS):
                await self.send("tasks/cancel", {"taskId": task_id})

    def _pass_on(self, message: Json | None) -> Awaitable[None]:
        if message and message["method"] == "notifications/progress":
            params = member(message, "params")
            for key in ("progress", "total"):
                if type(params.get(key)) in (int, float):
                    params[key] += self._progress_base
            if type(params.get("progress")) in (int, float):
                self._progress_reached = params["progress"] + 1
        return self._notify(message)

    async def _answers(self, asked: Json, *, relays_errors: bool = False) -> Json:
        try:
            return {key: await self._ask(member(asked, key), relays_errors) for key in asked}
        except BaseException:
            self._gateway.upstream.abandon(self._client, self._client.call_tag)
            raise

    async def _ask(self, question: Json, relays_errors: bool) -> Json:
        method, params, question_id = (
            str(question.get("method")),
            member(question, "params"),
            f"mcpweir-{new_id()}",
        )
        if not messages.can_answer(self._session.preferences.capabilities, method, params):
            raise RpcError(INTERNAL_ERROR, "The server asked for input that this client cannot give.")
        if params.get("mode") == "url":
            params = {"elicitationId": question_id, **params}
        if self._question_meta:
            params = params | {"_meta": member(params, "_meta") | self._question_meta}
        answered = self._session.questions[question_id] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await self._notify(RpcRequest(question_id, method, params).message)
                response = await answered
        except TimeoutError:
            raise RpcError(INTERNAL_ERROR, "The client did not answer in time.") from None
        finally:
            del self._session.questions[question_id]
        if "result" in response:
            return eras.unrelated(member(response, "result"))
        if relays_errors:
            return {"error": member(response, "error")}
        if method == "elicitation/create":
            return {"action": "cancel"}
        raise RpcError(INTERNAL_ERROR, f"The client refused the server's {method} request.")


def _result(reply: Reply) -> Json:
    if "result" in reply.message:
        return member(reply.message, "result")
    error = reply.message["error"]
    code = error["code"] if type(error.get("code")) is int else INTERNAL_ERROR
    raise RpcError(code, str(error.get("message")), status=200, data=error.get("data"))
