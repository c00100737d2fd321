"""Sessions. They are stored, so that they outlast a restart, and bound to their user and client."""

import asyncio
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from mcpweir_core.durations import DAY, HOUR
from mcpweir_core.encoding import new_secret
from mcpweir_core.interruption import Interruptible
from mcpweir_core.storage.database import tidy
from mcpweir_core.storage.schema import mcp_sessions
from mcpweir_core.storage.store import Store
from mcpweir_core.wire.messages import INVALID_REQUEST, Json, RequestId, RpcError
from mcpweir_gateway.client import Client

_IDLE_LIFETIME = 7 * DAY
_RENEW_AFTER = HOUR
_MAX_PER_USER = 1000
_KEPT_IN_MEMORY = 2000
_READ = select(mcp_sessions).where(mcp_sessions.c.id_hash == bindparam("key"))
_LOCK = _READ.with_for_update()


@dataclass
class Preferences:
    capabilities: Json
    client_info: Json
    log_level: str = "info"
    subscriptions: list[str] = field(default_factory=list)
    revision: int = 0
    was_offered_tasks: bool = True


@dataclass(eq=False)
class Session:
    key: str
    preferences: Preferences
    expires_at: float = 0
    calls: dict[RequestId, Interruptible] = field(default_factory=dict)
    questions: dict[str, asyncio.Future[Json]] = field(default_factory=dict)
    stream: Interruptible | None = None
    streamed: list[str] = field(default_factory=list)  # the subscriptions that the stream covers
    # Each asks the standing stream to take up changed subscriptions, and is resolved when it has.
    refreshes: asyncio.Queue[asyncio.Future[None]] = field(default_factory=asyncio.Queue)

    def update(self, stored: "Session | None") -> None:
        """Take over what the database holds. If that is nothing, the session has ended."""
        if stored is None:
            self.expires_at = 0
            for work in [*self.calls.values(), self.stream]:
                if work:
                    work.interrupt()
        elif self.expires_at and stored.preferences.revision >= self.preferences.revision:
            self.preferences, self.expires_at = stored.preferences, stored.expires_at


class Sessions:
    def __init__(self, store: Store, server: str) -> None:
        self._store = store
        self._server = server
        self._recent: LRUCache[str, Session] = LRUCache(_KEPT_IN_MEMORY)
        self._in_use: weakref.WeakValueDictionary[str, Session] = weakref.WeakValueDictionary()

    def new(self, client: Client, preferences: Preferences) -> tuple[str, Session]:
        session_id = new_secret("")
        return session_id, Session(self._key(client, session_id), preferences)

    async def start(self, client: Client, session: Session) -> None:
        def store(connection: Connection) -> None:
            is_theirs = mcp_sessions.c.user_id == client.caller.id
            surplus = (
                select(mcp_sessions.c.id_hash).where(is_theirs).order_by(mcp_sessions.c.expires_at.desc())
            )
            tidy(
                connection,
                mcp_sessions,
                mcp_sessions.c.id_hash.in_(surplus.offset(_MAX_PER_USER - 1).correlate(None)),
            )
            connection.execute(
                insert(mcp_sessions).values(id_hash=session.key, user_id=client.caller.id, **columns)
            )

        columns = self._renewed(session)
        await self._store.database.write(store)
        self._recent[session.key] = self._in_use[session.key] = session

    async def find(self, client: Client, session_id: str) -> Session:
        key = self._key(client, session_id)
        session = self._in_use.get(key)
        if session is None:
            if stored := await self._store.database.read(self._load, key):
                session = self._in_use.setdefault(key, stored)
        elif not self._store.database.is_sqlite:
            await self.reload(session)  # another replica may have changed or ended it
        if session is None or session.expires_at <= time.time():
            raise RpcError(INVALID_REQUEST, "Session not found. Send `initialize` to start one.", status=404)
        self._recent[key] = session
        if session.expires_at < time.time() + _IDLE_LIFETIME - _RENEW_AFTER:
            await self.change(session, lambda _: None)
        return session

    async def reload(self, session: Session) -> None:
        session.update(await self._store.database.read(self._load, session.key))

    async def change(self, session: Session, edit: Callable[[Preferences], None]) -> None:
        """`edit` gets what is stored, so that changes on two replicas do not undo each other."""

        def store(connection: Connection) -> Session | None:
            if stored := self._load(connection, session.key, lock=True):
                edit(stored.preferences)
                stored.preferences.revision += 1
                is_its_row = mcp_sessions.c.id_hash == session.key
                connection.execute(update(mcp_sessions).where(is_its_row).values(self._renewed(stored)))
            return stored

        session.update(await self._store.database.write(store))

    async def end(self, session: Session) -> None:
        removal = delete(mcp_sessions).where(mcp_sessions.c.id_hash == session.key)
        await self._store.database.write(lambda connection: connection.execute(removal).rowcount)
        session.update(None)

    def _key(self, client: Client, session_id: str) -> str:
        return self._store.mac("mcp session", self._server, client.identity, session_id)

    def _renewed(self, session: Session) -> Json:
        session.expires_at = time.time() + _IDLE_LIFETIME
        sealed = self._store.master_key.seal_json(vars(session.preferences), session.key)
        return {"sealed_state": sealed, "expires_at": session.expires_at}

    def _load(self, connection: Connection, key: str, *, lock: bool = False) -> Session | None:
        row = connection.execute(_LOCK if lock else _READ, {"key": key}).first()
        if row is None:
            return None
        preferences = Preferences(**self._store.master_key.unseal_json(row.sealed_state, key))
        return Session(key, preferences, row.expires_at)
