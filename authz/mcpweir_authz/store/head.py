"""The one row that orders every change which workers and verifiers must learn of.

Its lock makes sequence numbers commit in order, on PostgreSQL too. Take it before any other lock.
"""

import time

from sqlalchemy import Connection, select, update

from mcpweir_core.storage.schema import head

READ_SEQUENCE = "SELECT sequence FROM head"


def current(connection: Connection) -> int:
    sequence: int = connection.exec_driver_sql(READ_SEQUENCE).scalar_one()
    return sequence


def advance(connection: Connection, past: int = 0) -> int:
    """Following the clock keeps numbers rising even past a restored backup."""
    locked = connection.execute(select(head.c.sequence).with_for_update()).scalar_one()
    sequence: int = max(locked + 1, past + 1, time.time_ns() // 1000)
    connection.execute(update(head).values(sequence=sequence))
    return sequence


def hold(connection: Connection) -> None:
    """Keep revocations out until this transaction ends, so that none misses a row that it adds."""
    connection.execute(select(head.c.sequence).with_for_update(read=True))
