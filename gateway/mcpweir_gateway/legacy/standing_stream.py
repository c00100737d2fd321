"""The GET stream of a session, fed by a `subscriptions/listen`."""

import asyncio
import contextlib
from collections.abc import Callable

from mcpweir_core.client.connection import Notify
from mcpweir_core.concurrency import Tasks, stop
from mcpweir_core.errors import UnavailableError
from mcpweir_core.wire import eras
from mcpweir_core.wire.messages import META_SUBSCRIPTION, METHOD_NOT_FOUND, Json, RpcError, member, without
from mcpweir_gateway.legacy.conversation import Conversation
from mcpweir_gateway.legacy.sessions import Session

Converse = Callable[[Notify], Conversation]

_ACKNOWLEDGE_SECONDS = 10
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60


async def accepted_subscriptions(converse: Converse, uri: str) -> list[str]:
    """Listen just long enough to learn whether the policy and the server accept it."""
    tasks = Tasks()
    acknowledged: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

    async def take(message: Json | None) -> None:
        if message and message["method"] == eras.ACKNOWLEDGED and not acknowledged.done():
            acknowledged.set_result(member(message, "params", "notifications"))

    listening = tasks.start(
        converse(take).send("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}})
    )
    try:
        await asyncio.wait(
            [listening, acknowledged], timeout=_ACKNOWLEDGE_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        if listening.done():
            listening.result()
        return list(acknowledged.result().get("resourceSubscriptions") or ()) if acknowledged.done() else []
    finally:
        await tasks.finish()


async def refresh(session: Session) -> None:
    """Return once the open stream, if there is one, covers the session's subscriptions."""
    if session.stream:
        taken_up: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        session.refreshes.put_nowait(taken_up)
        await asyncio.wait([taken_up], timeout=_ACKNOWLEDGE_SECONDS)


async def serve(converse: Converse, session: Session, notify: Notify) -> None:
    tasks = Tasks()
    listening: asyncio.Task[None] | None = None
    waiting: asyncio.Future[None] | None = None
    try:
        await notify(None)
        while True:
            # The old subscription ends only once the new one stands, so that no change is missed.
            is_settled = asyncio.Event()
            earlier, listening = (
                listening,
                tasks.start(_keep_listening(converse, session, notify, is_settled)),
            )
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(is_settled.wait(), _ACKNOWLEDGE_SECONDS)
            if earlier:
                await stop(earlier)
            if waiting:
                waiting.set_result(None)
            waiting = await session.refreshes.get()
    finally:
        await tasks.finish()


async def _keep_listening(
    converse: Converse, session: Session, notify: Notify, is_settled: asyncio.Event
) -> None:
    async def pass_on(message: Json | None) -> None:
        is_settled.set()
        if message and message["method"] != eras.ACKNOWLEDGED:
            params = member(message, "params")
            meta = without(member(params, "_meta"), META_SUBSCRIPTION)
            await notify(message | {"params": without(params, "_meta") | ({"_meta": meta} if meta else {})})

    uris = session.streamed = list(session.preferences.subscriptions)
    wanted = dict.fromkeys(eras.LIST_CHANGES, True) | ({"resourceSubscriptions": uris} if uris else {})
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            await converse(pass_on).send("subscriptions/listen", {"notifications": wanted})
        except (RpcError, UnavailableError) as error:
            if isinstance(error, RpcError) and error.code == METHOD_NOT_FOUND:
                return
        finally:
            is_settled.set()
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
