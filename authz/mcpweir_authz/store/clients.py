"""Clients that the operator added or that registered themselves."""

import re
import time
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, or_, select, update

from mcpweir_authz.clients.client import Client
from mcpweir_authz.clients.profile import Profile
from mcpweir_authz.store import head, revocations
from mcpweir_core.durations import DAY
from mcpweir_core.errors import OperatorError
from mcpweir_core.storage.database import tidy
from mcpweir_core.storage.schema import clients

REGISTERED_PREFIX = "dcr-"
UNUSED_LIFETIME = DAY
IDLE_LIFETIME = 90 * DAY
MAX_UNUSED = 10_000

# No colon or slash, so that no stored id reads as a document's URL or as a user's id.
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def find(connection: Connection, client_id: str) -> Client | None:
    if not _ID.fullmatch(client_id):
        return None
    row = connection.execute(select(clients).where(clients.c.id == client_id, _is_live())).first()
    return _client(row) if row else None


def named(connection: Connection, client_id: str) -> Client:
    client = find(connection, client_id)
    if client is None:
        raise OperatorError(f"There is no client {client_id!r}. `mcpweir client list` shows them.")
    return client


def is_unchanged(connection: Connection, client: Client) -> bool:
    if client.origin == "document":
        return True
    stored = find(connection, client.id)
    return stored is not None and (client.origin == "registration" or stored == client)


def everyone(connection: Connection) -> list[Client]:
    rows = connection.execute(select(clients).where(_is_live()).order_by(clients.c.origin, clients.c.id))
    return [_client(row) for row in rows]


def matching(connection: Connection, text: str, limit: int) -> list[Client]:
    """Those that the operator added come first."""
    found = select(clients).where(_is_live(), clients.c.id.contains(text, autoescape=True))
    return [
        _client(row)
        for row in connection.execute(found.order_by(clients.c.origin, clients.c.id).limit(limit))
    ]


def add(connection: Connection, client: Client) -> None:
    if not _ID.fullmatch(client.id) or client.id.startswith(REGISTERED_PREFIX):
        raise OperatorError(
            "A client name is up to 64 letters, digits and . _ - characters, "
            f"and does not start with {REGISTERED_PREFIX!r}."
        )
    head.advance(connection)
    if find(connection, client.id):
        raise OperatorError(f"Client {client.id!r} exists. Change it with `mcpweir client edit`.")
    _insert(connection, client)


def register(connection: Connection, client: Client) -> None:
    """The oldest unused registrations make room, so a flood neither fills the disk nor shuts the door."""
    _insert(connection, client)
    unused = select(clients.c.id).where(
        clients.c.expires_at <= time.time() + UNUSED_LIFETIME, ~clients.c.used
    )
    surplus = unused.order_by(clients.c.expires_at.desc()).offset(MAX_UNUSED)
    tidy(connection, clients, clients.c.id.in_(surplus.correlate(None)))


def mark_used(connection: Connection, client: Client, grant_lifetime: int) -> None:
    if client.origin == "registration":
        expires_at = time.time() + grant_lifetime + IDLE_LIFETIME
        connection.execute(
            update(clients).where(clients.c.id == client.id).values(used=True, expires_at=expires_at)
        )


def replace(connection: Connection, old: Client, new: Client) -> bool:
    """Return whether the client lost something, which revokes its tokens."""
    lost = old.secret_hash != new.secret_hash or not new.profile.covers(old.profile)
    if lost:
        revocations.revoke(connection, "client", old.id)
    head.advance(connection)
    connection.execute(
        update(clients)
        .where(clients.c.id == old.id)
        .values(profile=new.profile.model_dump(), secret_hash=new.secret_hash)
    )
    return lost


def remove(connection: Connection, client: Client) -> None:
    revocations.revoke(connection, "client", client.id)
    connection.execute(delete(clients).where(clients.c.id == client.id))


def _insert(connection: Connection, client: Client) -> None:
    connection.execute(
        insert(clients).values(
            id=client.id,
            origin=client.origin,
            profile=client.profile.model_dump(),
            secret_hash=client.secret_hash,
            used=False,
            created_at=time.time(),
            expires_at=client.expires_at,
        )
    )


def _is_live() -> Any:
    return or_(clients.c.expires_at.is_(None), clients.c.expires_at > time.time())


def _client(row: Row[Any]) -> Client:
    return Client(row.id, row.origin, Profile.model_validate(row.profile), row.secret_hash, row.expires_at)
