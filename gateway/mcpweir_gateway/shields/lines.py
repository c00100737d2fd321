"""Wait for a turn, and keep it. One task of a worker watches and renews all of its tickets."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from mcpweir_core.concurrency import Signal, Tasks
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.database import Database
from mcpweir_policies.shields import turns
from mcpweir_policies.shields.turns import Ticket

_POLL_SECONDS = 0.02  # for a ticket that another worker gives back
_RENEW_SECONDS = turns.LEASE_SECONDS / 5


class Lines:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tasks = Tasks()
        self._held: set[Ticket] = set()
        self._waiting: dict[Ticket, asyncio.Future[bool]] = {}
        self._changed = Signal()
        self._has_changed = False
        self._keeper: asyncio.Task[None] | None = None

    async def take(self, ticket: Ticket, seconds: float) -> bool:
        """False if its turn does not come in time. Then there is nothing to give back."""
        joining, has_turn = self._tasks.start(self._database.write(turns.join, ticket)), False
        try:
            with contextlib.suppress(TimeoutError, turns.LineFullError):
                is_first = await asyncio.shield(joining)
                self._held.add(ticket)
                if self._keeper is None or self._keeper.done():
                    self._keeper = self._tasks.start(self._keep())
                async with asyncio.timeout(seconds):
                    has_turn = is_first or await self._wait(ticket)
        finally:
            if not has_turn:
                self._tasks.start(self._withdraw(joining, ticket))
        return has_turn

    def give_back(self, tickets: Sequence[Ticket]) -> None:
        self._held.difference_update(tickets)
        for ticket in tickets:
            self._tasks.start(self._leave(ticket))

    async def close(self) -> None:
        self.give_back(list(self._held))
        await self._tasks.finish(_RENEW_SECONDS)

    async def _leave(self, ticket: Ticket) -> None:
        with contextlib.suppress(UnavailableError):  # then it lapses
            await self._database.write(turns.leave, ticket)
        self._wake()

    async def _wait(self, ticket: Ticket) -> bool:
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[ticket] = turn
        self._wake()
        try:
            return await turn
        finally:
            del self._waiting[ticket]

    async def _withdraw(self, joining: asyncio.Task[bool], ticket: Ticket) -> None:
        await asyncio.gather(joining, return_exceptions=True)
        self.give_back([ticket])

    def _wake(self) -> None:
        self._has_changed = True
        self._changed.notify()

    async def _keep(self) -> None:
        renewed_at = time.monotonic()
        while self._held:
            self._has_changed = False
            with contextlib.suppress(UnavailableError):  # waiting is bounded
                if time.monotonic() - renewed_at >= _RENEW_SECONDS:
                    await self._database.write(turns.renew, [each.id for each in self._held])
                    renewed_at = time.monotonic()
                if self._waiting:
                    await self._call_up(dict(self._waiting))
            if not self._has_changed:
                await self._changed.wait(_POLL_SECONDS if self._waiting else _RENEW_SECONDS)

    async def _call_up(self, waiting: dict[Ticket, asyncio.Future[bool]]) -> None:
        standing = await self._database.read(turns.standing, {each.line for each in waiting})
        for ticket, turn in waiting.items():
            if not turn.done() and standing.get(ticket.id, True):
                turn.set_result(ticket.id in standing)
