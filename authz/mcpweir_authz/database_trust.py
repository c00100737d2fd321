"""A worker's view of the keys and revocations in the database."""

import asyncio
import bisect
import logging
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row

from mcpweir_authz.signer import Signer
from mcpweir_authz.store import head, revocations, rollback, signing_keys
from mcpweir_core.durations import MINUTE
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.master_key import MasterKey
from mcpweir_core.storage.sealed_columns import follow_keys
from mcpweir_core.storage.store import Store
from mcpweir_core.tokens.trust import Revocation, Trust

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_MAX_AGE_SECONDS = 0.5
_READ_TIMEOUT_SECONDS = 5
_SWEEP_MARGIN = 4 * MINUTE  # a new entry lasts at least five


class _Changes(NamedTuple):
    sequence: int
    revocations: list[Revocation]
    keys: Sequence[Row[Any]]
    has_gone_back: bool


class DatabaseTrust(Trust):
    def __init__(self, issuer: str, store: Store) -> None:
        super().__init__(issuer)
        self.signers: dict[str, Signer] = {}  # by kid
        self.active: dict[str, Signer] = {}  # by algorithm
        self._store = store
        self._entries: list[Revocation] = []
        self._wanted = asyncio.Event()
        self._waiters: list[asyncio.Future[bool]] = []

    def is_current(self) -> bool:
        """SQLite is asked for each request, or once for those that arrive together."""
        return not self._store.database.is_sqlite and self.age < _MAX_AGE_SECONDS

    async def catch_up(self, sequence: int = 0) -> None:
        """On return, every change committed before the call is known. Callers share one read."""
        called_at = time.monotonic()
        await asyncio.sleep(0)  # lets the requests that arrived together reach this point
        if self._confirmed_at > called_at:
            return
        asked_at = time.monotonic()
        if self._store.database.peek(head.READ_SEQUENCE) == self.cursor:
            self._confirmed_at = asked_at
            return
        waiter: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._wanted.set()
        if not await waiter:
            raise UnavailableError("The database cannot be read.")

    def entries_after(self, cursor: int, limit: int) -> list[Revocation]:
        start = bisect.bisect_right(self._entries, cursor, key=lambda entry: entry.sequence)
        return self._entries[start : start + limit]

    async def follow(self) -> None:
        loop = asyncio.get_running_loop()
        was_read = True
        while True:
            self._wanted.clear()
            waiters, self._waiters = self._waiters, []
            try:
                await self._read()
                was_read = True
            except Exception as error:  # whatever went wrong, only another try can mend it
                if was_read:
                    log.error("Answering 503 until the database can be read: %r", error)
                was_read = False
                if self.is_cut_off:
                    self._alert_watchers()
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(was_read)
            timer = loop.call_later(_POLL_SECONDS, self._wanted.set)
            await self._wanted.wait()
            timer.cancel()

    async def _read(self) -> None:
        asked_at, database = time.monotonic(), self._store.database
        if await database.poll(head.READ_SEQUENCE) != self.cursor:
            known = self._store.master_key, self.cursor, self._landmark()
            async with asyncio.timeout(_READ_TIMEOUT_SECONDS):
                while (changes := await database.read(_changes_since, *known)) and changes.has_gone_back:
                    await database.write(rollback.end_all_if_behind, *known)
            if changes:
                self._load_keys(changes.keys)
                self._entries += changes.revocations
                self._confirmed_at = asked_at  # before watchers look at it
                self._learn(changes.sequence, changes.revocations)
        self._confirmed_at = asked_at

    def _landmark(self) -> int | None:
        """After an outage, the latest revocation, unless a replica's sweep may have taken it."""
        is_young = self._entries and self._entries[-1].expires_at > time.time() + _SWEEP_MARGIN
        return self._entries[-1].sequence if is_young and self.age > _MAX_AGE_SECONDS else None

    def _load_keys(self, rows: Sequence[Row[Any]]) -> None:
        self.signers = {
            row.kid: self.signers.get(row.kid)
            or Signer(row.kid, row.algorithm, signing_keys.unseal(row, self._store.master_key))
            for row in rows
        }
        self.active = {row.algorithm: self.signers[row.kid] for row in rows if row.state == "active"}
        self.keys = {kid: signer.public_key for kid, signer in self.signers.items()}

    def _prune(self, now: float) -> None:
        super()._prune(now)
        self._entries = [entry for entry in self._entries if entry.expires_at > now]


def _changes_since(
    connection: Connection, master_key: MasterKey, cursor: int, landmark: int | None
) -> _Changes | None:
    sequence = head.current(connection)
    if sequence == cursor:
        return None
    follow_keys(connection, master_key)
    return _Changes(
        sequence,
        revocations.between(connection, cursor, sequence),
        signing_keys.rows(connection),
        has_gone_back=sequence < cursor or rollback.has_lost(connection, landmark),
    )
