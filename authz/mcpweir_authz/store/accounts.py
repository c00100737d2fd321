"""The vault's rows. One is in use until its `retire_at`, and then waits to be revoked at its provider."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from mcpweir_core.durations import DAY
from mcpweir_core.storage.schema import accounts

IDLE_LIFETIME = 90 * DAY
GRACE = 14 * DAY
RETIRED = 0  # as `retire_at`, so that no clock can bring it back

Account = Row[Any]


def live(connection: Connection, /, **equal_to: str) -> Sequence[Account]:
    in_use = select(accounts).filter_by(**equal_to).where(accounts.c.retire_at > time.time())
    return connection.execute(in_use.where(accounts.c.attempts == 0)).all()


def add(connection: Connection, **values: object) -> None:
    """One that is in use is dropped and not revoked: at many providers, that would end the new one too."""
    now, same = time.time(), {name: values[name] for name in ("user_id", "resource", "terms")}
    connection.execute(delete(accounts).filter_by(**same).where(accounts.c.retire_at > now))
    dates = {"created_at": now, "retire_at": now + IDLE_LIFETIME, "leased_until": 0}
    connection.execute(insert(accounts).values(**values, **dates, version=0, attempts=0))


def retire(connection: Connection, /, *, after: float = 0, **equal_to: str) -> int:
    """Advance the head too, which empties the workers' caches."""
    when = time.time() + after if after else RETIRED
    later = update(accounts).filter_by(**equal_to).where(accounts.c.retire_at > when)
    return connection.execute(later.values(retire_at=when)).rowcount


def outdated(connection: Connection, prefix: str, terms: Mapping[str, str]) -> list[dict[str, str]]:
    """What is kept for servers below `prefix` that no longer want it. `terms` is by resource."""
    kept = select(accounts.c.resource, accounts.c.terms).where(accounts.c.retire_at > RETIRED).distinct()
    return [
        row._asdict()
        for row in connection.execute(kept)
        if row.resource.startswith(prefix) and terms.get(row.resource) != row.terms
    ]


def note_use(connection: Connection, /, **equal_to: str) -> None:
    now = time.time()
    in_use = update(accounts).filter_by(**equal_to).where(accounts.c.retire_at > now)
    connection.execute(in_use.values(retire_at=now + IDLE_LIFETIME))


def lease(connection: Connection, /, account: Account, seconds: float, **values: object) -> bool:
    """True for just one of those who race, and only while its tokens are the ones that they read."""
    now = time.time()
    free = (
        update(accounts)
        .filter_by(id=account.id, version=account.version)
        .where(accounts.c.leased_until <= now)
    )
    return bool(connection.execute(free.values(leased_until=now + seconds, **values)).rowcount)


def release(connection: Connection, account: Account, sealed_tokens: bytes | None, pause: float = 0) -> None:
    """Also to a row that was retired meanwhile, so that the new tokens are the ones that get revoked."""
    values: dict[str, object] = {"leased_until": time.time() + pause if pause else 0}
    if sealed_tokens:
        values |= {"sealed_tokens": sealed_tokens, "version": accounts.c.version + 1}
    connection.execute(update(accounts).filter_by(id=account.id).values(values))


def due(connection: Connection, limit: int) -> Sequence[Account]:
    now = time.time()
    waiting = select(accounts).where(accounts.c.retire_at <= now, accounts.c.leased_until <= now)
    return connection.execute(waiting.limit(limit)).all()


def remove(connection: Connection, account: Account) -> None:
    connection.execute(delete(accounts).filter_by(id=account.id, version=account.version))


def forget_all(connection: Connection) -> None:
    """But for those that already wait to be revoked."""
    connection.execute(delete(accounts).where(accounts.c.retire_at != RETIRED))
