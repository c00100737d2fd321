"""Counts that every worker shares and that end by themselves."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, case, delete, select, update

from mcpweir_core.storage.database import upsert
from mcpweir_core.storage.schema import counters


class Limit(NamedTuple):
    hits: int
    seconds: float


class LimitReachedError(Exception):
    def __init__(self, retry_after: float) -> None:
        self.retry_after = int(retry_after) + 1


def take(connection: Connection, key: str, limit: Limit) -> None:
    """Count one hit. Past the limit it raises, which undoes the transaction and so the hit."""
    now = time.time()
    ended = counters.c.expires_at <= now
    hits, expires_at = connection.execute(
        upsert(connection, counters)
        .values(key=key, hits=1, expires_at=now + limit.seconds)
        .on_conflict_do_update(
            index_elements=[counters.c.key],
            set_={
                "hits": case((ended, 1), else_=counters.c.hits + 1),
                "expires_at": case((ended, now + limit.seconds), else_=counters.c.expires_at),
            },
        )
        .returning(counters.c.hits, counters.c.expires_at)
    ).one()
    if hits > limit.hits:
        raise LimitReachedError(expires_at - now)


def give_back(connection: Connection, key: str) -> None:
    connection.execute(
        update(counters).where(counters.c.key == key, counters.c.hits > 0).values(hits=counters.c.hits - 1)
    )


def reset(connection: Connection, key: str) -> None:
    connection.execute(delete(counters).where(counters.c.key == key))


def reset_all(connection: Connection, prefix: str) -> None:
    """Shortest key first, which is the order in which they are taken."""
    keys = select(counters.c.key).where(counters.c.key.startswith(prefix, autoescape=True))
    for key in sorted(connection.scalars(keys)):
        reset(connection, key)
