"""The open connections to one server: a limited number, each closed once it has long been idle."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from mcpweir_core.client.connection import Connection, ServerError
from mcpweir_core.concurrency import SharedCalls, Tasks
from mcpweir_core.encoding import new_id
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_gateway.catalog import Catalog

_CONNECTING_SECONDS = 60
_PAUSE_AFTER_FAILURE_SECONDS = 1
_EVICTABLE_AFTER_SECONDS = 1
_MAX_PER_USER = 100


class Key(NamedTuple):
    user: str = ""
    detail: str = ""


class Link:
    connection: Connection
    catalogs: dict[str, Catalog]

    def __init__(self, caller: Caller) -> None:
        self.id = new_id()
        self.caller = caller  # the latest, for whom a token is minted
        self.used_at = time.monotonic()

    def is_idle_for(self, seconds: float) -> bool:
        if self.connection.is_busy:
            self.used_at = time.monotonic()
        return time.monotonic() - self.used_at >= seconds


class Links:
    def __init__(self, limit: int, idle_seconds: float) -> None:
        self._limit = limit
        self._idle_seconds = idle_seconds
        self._open: dict[Key, Link] = {}
        self._opening: set[Key] = set()
        self._closing: dict[Key, asyncio.Task[None]] = {}
        self._failures: dict[Key, ServerError] = {}
        self._calls: SharedCalls[Link] = SharedCalls()
        self._tasks = Tasks()

    def find(self, key: Key, caller: Caller) -> Link | None:
        link = self._open.get(key)
        if link is None or not link.connection.is_open:
            return None
        link.caller, link.used_at = caller, time.monotonic()
        return link

    async def get(self, key: Key, caller: Caller, connect: Callable[[Link], Awaitable[Connection]]) -> Link:
        return self.find(key, caller) or await self._calls.run(
            repr(key), lambda: self._add(key, caller, connect)
        )

    def drop(self, key: Key) -> None:
        if link := self._open.pop(key, None):
            closing = self._closing[key] = self._tasks.start(link.connection.close())
            closing.add_done_callback(lambda _: self._closing.get(key) is closing and self._closing.pop(key))

    async def close_idle(self) -> None:
        while True:
            await asyncio.sleep(min(self._idle_seconds / 4, 10))
            for key, link in list(self._open.items()):
                if link.is_idle_for(self._idle_seconds) or not link.connection.is_open:
                    self.drop(key)

    async def close(self) -> None:
        await self._calls.cancel()
        for key in list(self._open):
            self.drop(key)
        await self._tasks.finish(10)

    async def _add(self, key: Key, caller: Caller, connect: Callable[[Link], Awaitable[Connection]]) -> Link:
        if failure := self._failures.get(key):
            raise failure.with_traceback(None)
        self.drop(key)
        if (evicted := self._make_room(key)) is None:
            await asyncio.sleep(_EVICTABLE_AFTER_SECONDS)  # an idle one may have been used just now
            if (evicted := self._make_room(key)) is None:
                limit = f"{self._limit} processes or sessions, or {_MAX_PER_USER} for one user"
                raise ServerError(f"is at its limit of {limit}, and all are in use", 503)
        self._opening.add(key)
        try:
            # Two processes must never share one user's files, nor exceed the limit for a moment.
            if leaving := [self._closing[each] for each in (key, *evicted) if each in self._closing]:
                await asyncio.wait(leaving)
            link = Link(caller)
            async with asyncio.timeout(_CONNECTING_SECONDS):
                link.connection = await connect(link)
        except TimeoutError:
            raise ServerError("did not start in time", 504) from None
        except ServerError as error:
            self._failures[key] = error
            asyncio.get_running_loop().call_later(_PAUSE_AFTER_FAILURE_SECONDS, self._failures.pop, key, None)
            raise
        finally:
            self._opening.discard(key)
        link.catalogs = {kind: Catalog(link.connection, kind) for kind in ("tools", "prompts")}
        link.used_at = time.monotonic()
        self._open[key] = link
        return link

    def _make_room(self, wanted: Key) -> list[Key] | None:
        keys = [*self._open, *self._opening]
        own = [key for key in keys if key.user == wanted.user]
        rivals, limit = (own, _MAX_PER_USER) if len(own) >= _MAX_PER_USER else (keys, self._limit)
        if len(rivals) < limit:
            return []
        spare = [
            (link.connection.is_open, link.used_at, key)
            for key in rivals
            if (link := self._open.get(key))
            and (not link.connection.is_open or link.is_idle_for(_EVICTABLE_AFTER_SECONDS))
        ]
        if not spare:
            return None
        self.drop(evicted := min(spare)[2])
        return [evicted]
