"""Signed-in browsers."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from mcpweir_authz.store.users import COLUMNS, User
from mcpweir_core.durations import HOUR
from mcpweir_core.encoding import digest, new_secret
from mcpweir_core.storage.schema import sessions, users

LIFETIME = 8 * HOUR


class Session(NamedTuple):
    user: User
    auth_time: float


def start(connection: Connection, user: User) -> str:
    cookie, now = new_secret("mwb_"), time.time()
    connection.execute(
        insert(sessions).values(
            cookie_hash=digest(cookie), user_id=user.id, auth_time=now, expires_at=now + LIFETIME
        )
    )
    return cookie


def find(connection: Connection, cookie: str) -> Session | None:
    row = connection.execute(
        select(*COLUMNS, sessions.c.auth_time)
        .join_from(sessions, users)
        .where(sessions.c.cookie_hash == digest(cookie), sessions.c.expires_at > time.time())
    ).first()
    return Session(User(row.id, row.name, row.groups), row.auth_time) if row else None


def end(connection: Connection, cookie: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.cookie_hash == digest(cookie)))
