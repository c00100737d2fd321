"""A lasting link to a server that carries many requests at once: a process's pipes, or an HTTP session."""

import abc
import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable

from mcpweir_core.client.connection import Reply, Route, ServerError, too_slow
from mcpweir_core.concurrency import Tasks
from mcpweir_core.wire.messages import (
    MAX_RESULT_BYTES,
    META_LOG_LEVEL,
    META_SUBSCRIPTION,
    METHOD_NOT_FOUND,
    Json,
    RpcError,
    RpcRequest,
    member,
    notification,
)

# The requests during which a server may ask the client something.
_INTERACTIVE = ("tools/call", "prompts/get", "resources/read", "tasks/result")


class Inbox:
    def __init__(self) -> None:
        self._messages: deque[tuple[Json, int]] = deque()
        self._size = 0
        self._failure: ServerError | None = None
        self._arrived = asyncio.Event()

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def put(self, message: Json, size: int) -> None:
        if self._size > MAX_RESULT_BYTES:
            self.fail(ServerError("sent over 32 MiB more than the client has read"))
        if self._failure is None:
            self._messages.append((message, size))
            self._size += size
            self._arrived.set()

    def fail(self, failure: ServerError) -> None:
        self._failure = self._failure or failure
        self._arrived.set()

    async def get(self, seconds: float | None) -> Json:
        while not self._messages:
            if self._failure:
                raise self._failure
            self._arrived.clear()
            try:
                async with asyncio.timeout(seconds):
                    await self._arrived.wait()
            except TimeoutError:
                raise too_slow() from None
        message, size = self._messages.popleft()
        self._size -= size
        return message


class Call(Inbox):
    def __init__(self, number: int, method: str, route: Route) -> None:
        super().__init__()
        self.number = number  # its id and progress token, since those of two clients can be the same
        self.method = method
        self.route = route
        self.is_held = False
        self.is_answered = False
        self.was_streamed = False


class Channel(abc.ABC):
    """Used as it is, it is a connection to a 2026-07-28 server."""

    def __init__(self, timeout: float, *, is_shared: bool = False) -> None:
        self.timeout = timeout
        self.is_shared = is_shared
        self.list_changes = 0
        self.tasks = Tasks()
        self.listeners: dict[Inbox, Callable[[Json], bool]] = {}
        self._failure: ServerError | None = None
        self._calls: dict[object, Call] = {}
        self._numbers = itertools.count(1)

    @abc.abstractmethod
    async def send(self, message: Json, call: Call | None = None) -> None: ...

    @abc.abstractmethod
    async def send_raw(self, data: bytes) -> int | None: ...

    @abc.abstractmethod
    async def close(self) -> None: ...

    @property
    def is_open(self) -> bool:
        return self._failure is None

    @property
    def is_busy(self) -> bool:
        return bool(self._calls or self.listeners)

    async def request(self, request: RpcRequest, route: Route) -> Reply:
        call = await self.begin(request.method, request.params, route)
        try:
            while "method" in (message := await self.next_message(call, request)):
                if "id" in message:
                    await self.refuse(message)
                elif message["method"] != "notifications/message" or META_LOG_LEVEL in member(
                    request.params, "_meta"
                ):
                    await route.notify(message)
            return Reply(message)
        finally:
            self.end(call)

    async def begin(self, method: str, params: Json, route: Route) -> Call:
        if self._failure:
            raise self._failure
        call = Call(next(self._numbers), method, route)
        if "progressToken" in member(params, "_meta"):
            params = params | {"_meta": params["_meta"] | {"progressToken": call.number}}
        self._calls[call.number] = call
        try:
            await self.send(RpcRequest(call.number, method, params).message, call)
        except BaseException:
            self.end(call)
            raise
        return call

    async def next_message(self, call: Call, request: RpcRequest) -> Json:
        """With the ids that the client chose in place of ours."""
        while True:
            message = await call.get(None if call.method == "subscriptions/listen" else self.timeout)
            meta = member(message, "params" if "method" in message else "result", "_meta")
            if META_SUBSCRIPTION in meta:
                meta[META_SUBSCRIPTION] = request.id
            if "method" not in message:
                return message | {"id": request.id}
            if message["method"] != "notifications/progress":
                return message
            if (token := member(request.params, "_meta").get("progressToken")) is not None:
                return message | {"params": member(message, "params") | {"progressToken": token}}

    def end(self, call: Call) -> None:
        if self._calls.pop(call.number, None) and not call.is_answered and call.method != "initialize":
            self.send_later(notification("notifications/cancelled", requestId=call.number))

    def abandon(self, tag: str) -> None:  # noqa: B027
        """Nothing is held between the rounds of a call in 2026-07-28."""

    async def refuse(self, server_request: Json) -> None:
        refusal = RpcError(METHOD_NOT_FOUND, "The client cannot answer this request.")
        await self.send(refusal.message_for(server_request["id"]))

    def send_later(self, message: Json) -> None:
        async def send() -> None:
            with contextlib.suppress(ServerError):
                await self.send(message)

        if self.is_open:
            self.tasks.start(send())

    async def _deliver(self, message: Json, size: int, carrier: Call | None = None) -> None:
        """`carrier` is the call on whose own stream the message came."""
        method, params = message.get("method"), member(message, "params")
        if method is None:
            if call := self._calls.get(message.get("id")):
                call.is_answered = True
                call.put(message, size)
            return
        if "id" in message and method == "ping":
            await self.send({"jsonrpc": "2.0", "id": message["id"], "result": {}})
            return
        self.list_changes += method.endswith("/list_changed")
        number = member(params, "_meta").get(META_SUBSCRIPTION, params.get("progressToken"))
        if method == "notifications/cancelled":
            ended = self._calls.get(params["requestId"]) if type(params.get("requestId")) is int else None
            if ended and ended.method == "subscriptions/listen":
                ended.fail(ServerError("ended the subscription"))
        elif "id" in message or method in ("notifications/message", "notifications/elicitation/complete"):
            call = carrier or self._likeliest_cause()
            if call and ("id" not in message or call.method in _INTERACTIVE):
                call.put(message, size)
            elif "id" in message:
                await self.refuse(message)
        elif type(number) is int:
            if call := self._calls.get(number):
                call.put(message, size)
        else:
            for inbox, wants in self.listeners.items():
                if wants(message):
                    inbox.put(message, size)

    def _likeliest_cause(self) -> Call | None:
        """A message that names no request goes to a client only if no other can be meant."""
        calls = [
            call for call in self._calls.values() if call.method in _INTERACTIVE and not call.is_answered
        ]
        if self.is_shared or len({call.route.origin for call in calls}) != 1:
            return None
        return ([call for call in calls if not call.is_held] or calls)[-1]

    def _fail(self, failure: ServerError) -> None:
        self._failure = self._failure or failure
        for inbox in (*self._calls.values(), *self.listeners):
            inbox.fail(self._failure)
