"""Notes between replicas. A client's answer or cancellation may land on another one than its call did."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence

from sqlalchemy import Connection, Row, func, select

from mcpweir_core.encoding import new_id
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.database import tidy, upsert
from mcpweir_core.storage.schema import session_notes as notes
from mcpweir_core.storage.store import Store
from mcpweir_core.wire.messages import INVALID_REQUEST, Json, RpcError
from mcpweir_gateway.client import Client
from mcpweir_gateway.legacy.sessions import Session

_POLL_SECONDS = 0.1
_LIFETIME_SECONDS = 15
_MAX_PER_USER = 200
_MAX_BYTES_PER_USER = 16 * 1024 * 1024

CHANGED = {"changed": True}

Take = Callable[[Session, Json], Awaitable[None]]


class Notes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._takers: dict[Session, Take] = {}

    def expect(self, session: Session, take: Take) -> None:
        """From now on, for as long as the session has a call or a stream open here."""
        if not self._store.database.is_sqlite:
            self._takers[session] = take

    async def send(self, client: Client, session: Session, note: Json) -> None:
        if not self._store.database.is_sqlite:
            await self._store.database.write(self._add, new_id(), client.caller.id, session, note)

    async def announce_change(self, client: Client, session: Session) -> None:
        """Each replaces the one before, so no limit need refuse a change that has been made."""
        if not self._store.database.is_sqlite:
            await self._store.database.write(self._add, session.key, client.caller.id, session, CHANGED)

    def _add(self, connection: Connection, note_id: str, user_id: str, session: Session, note: Json) -> None:
        now, is_theirs = time.time(), notes.c.user_id == user_id
        sealed = self._store.master_key.seal_json(note, f"session note {note_id}")
        tidy(connection, notes, is_theirs & (notes.c.expires_at <= now))
        totals = select(func.count(), func.coalesce(func.sum(func.length(notes.c.sealed_note)), 0))
        count, size = connection.execute(totals.where(is_theirs, notes.c.id != notes.c.session_hash)).one()
        if note != CHANGED and (count >= _MAX_PER_USER or size + len(sealed) > _MAX_BYTES_PER_USER):
            limit = f"{_MAX_PER_USER} messages or 16 MiB in {_LIFETIME_SECONDS} seconds"
            problem = f"This replica waits for no such message, and passes on at most {limit}."
            raise RpcError(INVALID_REQUEST, problem, status=429)
        expiry = {"expires_at": now + _LIFETIME_SECONDS}
        connection.execute(
            upsert(connection, notes)
            .values(id=note_id, session_hash=session.key, user_id=user_id, sealed_note=sealed, **expiry)
            .on_conflict_do_update(index_elements=[notes.c.id], set_=expiry)
        )

    async def follow(self) -> None:
        taken: set[Row[str, str, float]] = set()
        while not self._store.database.is_sqlite:
            await asyncio.sleep(_POLL_SECONDS)
            self._takers = {each: take for each, take in self._takers.items() if each.calls or each.stream}
            if busy := {each.key: each for each in self._takers}:
                with contextlib.suppress(UnavailableError):
                    await self._deliver(busy, taken)

    async def _deliver(self, busy: dict[str, Session], taken: set[Row[str, str, float]]) -> None:
        database = self._store.database
        live = await database.read(_live)
        taken.intersection_update(live)
        for row in live:
            if row not in taken and (session := busy.get(row.session_hash)):
                if sealed := await database.read(_content, row.id):
                    note = self._store.master_key.unseal_json(sealed, f"session note {row.id}")
                    await self._takers[session](session, note)
                taken.add(row)


def _live(connection: Connection) -> Sequence[Row[str, str, float]]:
    query = select(notes.c.id, notes.c.session_hash, notes.c.expires_at).order_by(notes.c.expires_at)
    return connection.execute(query.where(notes.c.expires_at > time.time())).all()


def _content(connection: Connection, note_id: str) -> bytes | None:
    sealed: bytes | None = connection.scalar(select(notes.c.sealed_note).filter_by(id=note_id))
    return sealed
