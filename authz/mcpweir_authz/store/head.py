"""The one row that orders every change which workers and verifiers must learn of.

Its lock makes sequence numbers commit in order, on PostgreSQL too. Take it before any other lock.
It is an advisory lock, since those who share a row's lock can keep its writer waiting for ever.
"""

import time

from sqlalchemy import Connection, update

from mcpweir_core.storage.database import take_turns
from mcpweir_core.storage.schema import head

READ_SEQUENCE = "SELECT sequence FROM head"
_LOCK = "mcpweir head"


def current(connection: Connection) -> int:
    sequence: int = connection.exec_driver_sql(READ_SEQUENCE).scalar_one()
    return sequence


def advance(connection: Connection, past: int = 0) -> int:
    """Following the clock keeps numbers rising even past a restored backup."""
    take_turns(connection, _LOCK)
    sequence = max(current(connection) + 1, past + 1, time.time_ns() // 1000)
    connection.execute(update(head).values(sequence=sequence))
    return sequence


def hold(connection: Connection) -> None:
    """Keep revocations out until this transaction ends, so that none misses a row that it adds."""
    take_turns(connection, _LOCK, shared=True)
