"""The line for a `one_at_a_time` shield, which all workers and replicas share.

A ticket lasts only while its process renews it, so the line moves on after a holder is killed.
"""

import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from mcpweir_core.storage.database import take_turns
from mcpweir_core.storage.schema import turns

LEASE_SECONDS = 10
MAX_WAITING = 1000


class Ticket(NamedTuple):
    id: str
    line: str
    is_write: bool


class LineFullError(Exception):
    pass


def join(connection: Connection, ticket: Ticket) -> bool:
    """Return whether it is the ticket's turn at once."""
    take_turns(connection, f"turns {ticket.line}")
    now, in_line = _now(connection), turns.c.line == ticket.line
    connection.execute(delete(turns).where(in_line, turns.c.expires_at <= now))
    ahead = connection.execute(select(turns.c.position, turns.c.is_write).where(in_line)).all()
    if len(ahead) >= MAX_WAITING:
        raise LineFullError
    position = max((each.position for each in ahead), default=0) + 1
    row = {**ticket._asdict(), "position": position, "expires_at": now + LEASE_SECONDS}
    connection.execute(insert(turns), row)
    return not any(ticket.is_write or each.is_write for each in ahead)


def standing(connection: Connection, lines: Collection[str]) -> dict[str, bool]:
    """For each live ticket, whether it is its turn."""
    live = select(turns).where(turns.c.line.in_(lines), turns.c.expires_at > _now(connection))
    has_writes: dict[str, bool] = {}
    found = {}
    for row in connection.execute(live.order_by(turns.c.position)):
        found[row.id] = row.line not in has_writes or not (row.is_write or has_writes[row.line])
        has_writes[row.line] = has_writes.get(row.line, False) or row.is_write
    return found


def renew(connection: Connection, ids: Collection[str]) -> None:
    """One that has lapsed stays so, since those behind it may have begun."""
    now = _now(connection)
    live = update(turns).where(turns.c.id.in_(ids), turns.c.expires_at > now)
    connection.execute(live.values(expires_at=now + LEASE_SECONDS))


def leave(connection: Connection, ticket: Ticket) -> None:
    connection.execute(delete(turns).where(turns.c.id == ticket.id))


def _now(connection: Connection) -> float:
    """Replicas' clocks can differ by more than a lease."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.execute(select(func.extract("epoch", func.clock_timestamp()))).scalar_one())
