"""Signed-in browsers."""

import time
from typing import Literal, NamedTuple

from sqlalchemy import Connection, delete, insert, select

from mcpweir_authz.store.users import COLUMNS, User
from mcpweir_core.durations import HOUR, MINUTE
from mcpweir_core.encoding import digest, new_secret
from mcpweir_core.storage.schema import sessions, users

LIFETIME = 8 * HOUR
_HALFWAY_LIFETIME = 5 * MINUTE

# How the person showed who they are. `halfway` is a right password that still needs its code.
Proof = Literal["halfway", "password", "second factor", "provider"]


class Session(NamedTuple):
    user: User
    auth_time: float
    proof: Proof


def start(connection: Connection, user: User, proof: Proof, auth_time: float | None = None) -> str:
    cookie, now = new_secret("mwb_"), time.time()
    connection.execute(
        insert(sessions).values(
            cookie_hash=digest(cookie),
            user_id=user.id,
            auth_time=now if auth_time is None else auth_time,
            expires_at=now + (_HALFWAY_LIFETIME if proof == "halfway" else LIFETIME),
            proof=proof,
        )
    )
    return cookie


def find(connection: Connection, cookie: str, *, halfway: bool = False) -> Session | None:
    row = connection.execute(
        select(*COLUMNS, sessions.c.auth_time, sessions.c.proof)
        .join_from(sessions, users)
        .where(sessions.c.cookie_hash == digest(cookie), sessions.c.expires_at > time.time())
    ).first()
    if row is None or (row.proof == "halfway") != halfway or (user := User(*row[:-2])).has_lapsed:
        return None
    return Session(user, row.auth_time, row.proof)


def end(connection: Connection, cookie: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.cookie_hash == digest(cookie)))


def end_all_of(connection: Connection, user: User) -> None:
    connection.execute(delete(sessions).where(sessions.c.user_id == user.id))
