"""Streamable HTTP as 2025-03-26 to 2025-11-25 define it."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from mcpweir_core import strict_json
from mcpweir_core.asgi import DisconnectedError, Headers, Response
from mcpweir_core.client.connection import Reply, ignore
from mcpweir_core.interruption import Interruptible
from mcpweir_core.storage.store import Store
from mcpweir_core.wire import eras, messages
from mcpweir_core.wire.messages import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    Json,
    RequestId,
    RpcError,
    RpcRequest,
    member,
)
from mcpweir_gateway import inbound
from mcpweir_gateway.answer import Answer
from mcpweir_gateway.checkpoint import MAX_SUBSCRIPTION_TEXT, MAX_SUBSCRIPTIONS
from mcpweir_gateway.client import Client
from mcpweir_gateway.gateway import Gateway
from mcpweir_gateway.legacy import results, standing_stream
from mcpweir_gateway.legacy.conversation import Conversation
from mcpweir_gateway.legacy.notes import CHANGED, Notes
from mcpweir_gateway.legacy.sessions import Preferences, Session, Sessions

_MAX_GREETING_BYTES = 16 * 1024
_ACCEPTED = Response(202)
_MODERN_METHODS = ("server/discover", "subscriptions/listen", "tasks/update")


class LegacyEndpoint:
    def __init__(self, gateway: Gateway, store: Store, notes: Notes) -> None:
        self._gateway = gateway
        self._notes = notes
        self._sessions = Sessions(store, gateway.upstream.name)

    async def serve(self, client: Client, verb: str, message: Json, headers: Headers, answer: Answer) -> None:
        is_response = "method" not in message and message.keys() & {"result", "error"}
        request = messages.as_request(message) if verb == "POST" and not is_response else None
        if request and request.method == "initialize" and request.id is not None:
            await self._initialize(client, request, answer)
            return
        if verb != "POST":
            inbound.check_version(headers)
        if b"mcp-session-id" not in headers:
            raise RpcError(INVALID_REQUEST, "Send `initialize` first, and then its Mcp-Session-Id.")
        session = await self._sessions.find(client, headers[b"mcp-session-id"].decode("latin-1"))
        self._notes.expect(session, self._take_from_replica)
        if verb == "DELETE":
            await self._sessions.end(session)
            self._gateway.upstream.end_session(client._replace(session=session.key))
            await self._notes.announce_change(client, session)
            await answer.respond(Response(200))
        elif verb == "GET":
            await self._stream(client, session, answer)
        elif request is None or request.id is None:
            if (note := _note_of(request, message)) and not _take(session, note):
                await self._notes.send(client, session, note)
            await answer.respond(_ACCEPTED)
        else:
            await self._request(client, session, request, headers, answer)

    async def _take_from_replica(self, session: Session, note: Json) -> None:
        if note != CHANGED:
            _take(session, note)
            return
        await self._sessions.reload(session)
        if session.stream and session.streamed != session.preferences.subscriptions:
            session.refreshes.put_nowait(asyncio.get_running_loop().create_future())

    async def _initialize(self, client: Client, request: RpcRequest, answer: Answer) -> None:
        params = request.params
        preferences = Preferences(
            eras.without_tasks(member(params, "capabilities")), member(params, "clientInfo")
        )
        if len(strict_json.dumps(vars(preferences))) > _MAX_GREETING_BYTES:
            raise RpcError(INVALID_PARAMS, "'capabilities' and 'clientInfo' exceed the limit of 16 KiB.")
        session_id, session = self._sessions.new(client, preferences)
        discovery = await Conversation(self._gateway, client, session, 0, ignore).send("server/discover", {})
        greeting = results.greeting(discovery, params.get("protocolVersion"), self._gateway.upstream.name)
        preferences.was_offered_tasks = "tasks" in greeting["capabilities"]
        await self._sessions.start(client, session)
        await answer.finish(_reply(request, greeting), [(b"mcp-session-id", session_id.encode())])

    async def _stream(self, client: Client, session: Session, answer: Answer) -> None:
        if session.stream:  # a client that reconnects may not have been seen to leave
            session.stream.interrupt()
        work = session.stream = Interruptible()
        try:
            with work:
                await standing_stream.serve(
                    partial(Conversation, self._gateway, client, session, 0), session, answer.notify
                )
        finally:
            if session.stream is work:
                session.stream = None
        await answer.end_stream()

    async def _request(
        self, client: Client, session: Session, request: RpcRequest, headers: Headers, answer: Answer
    ) -> None:
        inbound.check_mirrors(request, headers, required=False)
        request_id, work = _id_of(request), Interruptible()
        session.calls[request_id] = work
        try:
            with work:
                result = await self._result(client, session, request, headers, answer)
        finally:
            if session.calls.get(request_id) is work:
                del session.calls[request_id]
        await (answer.end_stream() if work.was_interrupted else answer.finish(_reply(request, result)))

    async def _result(
        self, client: Client, session: Session, request: RpcRequest, headers: Headers, answer: Answer
    ) -> Json:
        method, params = request.method, request.params
        conversation = Conversation(self._gateway, client, session, _id_of(request), answer.notify)
        match method:
            case "ping":
                return {}
            case "logging/setLevel":
                if params.get("level") not in messages.LOG_LEVELS:
                    raise RpcError(
                        INVALID_PARAMS, f"'level' must be one of {', '.join(messages.LOG_LEVELS)}."
                    )
                await self._sessions.change(session, lambda kept: setattr(kept, "log_level", params["level"]))
                return {}
            case "resources/subscribe" | "resources/unsubscribe":
                await self._change_subscription(client, session, request)
                return {}
            case "tasks/get" | "tasks/cancel":
                task = await conversation.send("tasks/get", params)
                if method == "tasks/cancel":
                    if task.get("status") in ("completed", "failed", "cancelled"):
                        raise RpcError(INVALID_PARAMS, "The task has ended, so it cannot be cancelled.")
                    await conversation.send(method, params)
                    task = await conversation.send("tasks/get", params)
                return eras.legacy_task(task)
            case "tasks/result":
                task_id = inbound.string(params, "taskId")
                outcome = conversation.outcome_of(task_id, is_known_to_client=True)
                return results.of_task(task_id, await _while_connected(outcome, answer))
            case _ if method in _MODERN_METHODS:
                raise RpcError(messages.METHOD_NOT_FOUND, "Method not found.")
        if not session.preferences.was_offered_tasks:
            params = messages.without(params, "task")
        result = await conversation.complete(method, params, headers)
        if method == "tools/call" and "task" in params:
            return results.as_created_task(result)
        if result.get("resultType") == "task":  # the client asked for none, so it is followed on its behalf
            outcome = conversation.outcome_of(task_id := str(result.get("taskId")), is_known_to_client=False)
            try:
                result = await _while_connected(outcome, answer)
            except asyncio.CancelledError:
                await conversation.cancel_task(task_id)
                raise
        return results.plain(method, result)

    async def _change_subscription(self, client: Client, session: Session, request: RpcRequest) -> None:
        uri = inbound.string(inbound.exact_keys(request.params, ("uri",), "params"), "uri")
        is_wanted = request.method == "resources/subscribe"
        converse = partial(Conversation, self._gateway, client, session, 0)
        if is_wanted and uri not in await standing_stream.accepted_subscriptions(converse, uri):
            raise RpcError(INVALID_PARAMS, "There is no such resource, or it offers no subscription.")

        def edit(preferences: Preferences) -> None:
            uris = [each for each in preferences.subscriptions if each != uri] + ([uri] if is_wanted else [])
            preferences.subscriptions = inbound.strings(
                {"uri": uris}, "uri", MAX_SUBSCRIPTIONS, MAX_SUBSCRIPTION_TEXT
            )

        await self._sessions.change(session, edit)
        await standing_stream.refresh(session)
        await self._notes.announce_change(client, session)


async def _while_connected(outcome: Awaitable[Json], answer: Answer) -> Json:
    """If the client hangs up, the task runs on, but nobody needs to poll it."""
    with Interruptible(answer.receive):
        return await outcome
    raise DisconnectedError


def _note_of(notification: RpcRequest | None, message: Json) -> Json | None:
    """What matters of a response or a notification. Neither is ever forwarded as it is."""
    if notification is None:
        return {"response": message}
    if not notification.method.startswith("notifications/"):
        raise RpcError(INVALID_REQUEST, "A request needs an id.")
    request_id = notification.params.get("requestId")
    is_cancellation = notification.method == "notifications/cancelled" and isinstance(request_id, str | int)
    return {"cancelled": request_id} if is_cancellation else None


def _take(session: Session, note: Json) -> bool:
    """Return whether something here was waiting for it."""
    if "cancelled" in note:
        if work := session.calls.get(note["cancelled"]):
            work.interrupt()
        return bool(work)
    waiting = session.questions.get(str(note["response"].get("id")))
    if waiting and not waiting.done():
        waiting.set_result(note["response"])
    return waiting is not None


def _id_of(request: RpcRequest) -> RequestId:
    return 0 if request.id is None else request.id


def _reply(request: RpcRequest, result: Json) -> Reply:
    return Reply({"jsonrpc": "2.0", "id": request.id, "result": result})
