"""Spend one-time values in the database, so that no worker or replica takes one twice."""

from sqlalchemy import Connection

from mcpweir_core.encoding import digest
from mcpweir_core.storage import counters
from mcpweir_core.tokens import dpop


def is_first_use(connection: Connection, kind: str, name: object, seconds: float) -> bool:
    try:
        counters.take(connection, f"{kind}:{digest(ascii(name))}", counters.Limit(1, seconds))
    except counters.LimitReachedError:
        return False
    return True


def spend_proof(connection: Connection, proof: dpop.Proof) -> None:
    if not is_first_use(connection, "dpop", proof.id, dpop.REMEMBERED_SECONDS):
        raise dpop.replayed()
