"""End what was issued so far: announce it in the feed, and delete what could issue more."""

import time

from sqlalchemy import Connection, delete, insert, select

from mcpweir_authz.settings import CLOCK_SLACK, TOKEN_HORIZON
from mcpweir_authz.store import accounts, head
from mcpweir_core.durations import DAY
from mcpweir_core.storage.database import delete_all
from mcpweir_core.storage.schema import approvals, grants, revocations, sessions
from mcpweir_core.tokens.trust import Revocation, Target, handle_of

# If the clock has stepped back, earlier tokens expire that much later. Ended grants are too many to keep.
_CLOCK_STEP = DAY
_GRANT_COLUMNS = {
    "grant": grants.c.id,
    "user": grants.c.user_id,
    "client": grants.c.client_id,
    "server": grants.c.resource,
}
_APPROVAL_COLUMNS = {
    "grant": approvals.c.grant_id,
    "user": approvals.c.user_id,
    "client": approvals.c.client_id,
    "server": approvals.c.resource,
}
_ACCOUNT_COLUMNS = {"user": ["user_id"], "server": ["resource"], "issuer": []}


def revoke(
    connection: Connection,
    target: Target,
    identifier: str,
    token_expiry: int | None = None,
    *,
    keeps_accounts: bool = False,
) -> int:
    """Return how many grants were ended."""
    connection.execute(
        insert(revocations).values(
            sequence=head.advance(connection),
            handle=handle_of(target, identifier),
            expires_at=int(time.time()) + TOKEN_HORIZON + (0 if target == "grant" else _CLOCK_STEP)
            if token_expiry is None
            else token_expiry + CLOCK_SLACK,
        )
    )
    if target in _ACCOUNT_COLUMNS and not keeps_accounts:
        accounts.retire(connection, after=0, **dict.fromkeys(_ACCOUNT_COLUMNS[target], identifier))
    if target == "issuer":
        connection.execute(delete(sessions))
        connection.execute(delete(approvals))
        return delete_all(connection, grants)
    if target == "user":
        connection.execute(delete(sessions).where(sessions.c.user_id == identifier))
    if target in _GRANT_COLUMNS:
        connection.execute(delete(approvals).where(_APPROVAL_COLUMNS[target] == identifier))
        return connection.execute(delete(grants).where(_GRANT_COLUMNS[target] == identifier)).rowcount
    return 0


def between(connection: Connection, after: int, until: int) -> list[Revocation]:
    rows = connection.execute(
        select(revocations.c.sequence, revocations.c.handle, revocations.c.expires_at)
        .where(revocations.c.sequence > after, revocations.c.sequence <= until)
        .order_by(revocations.c.sequence)
    )
    return [Revocation(*row) for row in rows]
