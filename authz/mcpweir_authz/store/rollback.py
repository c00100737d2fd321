"""A database that went back, by a restore or a failover, has forgotten what was revoked since."""

import logging

from sqlalchemy import Connection, select

from mcpweir_authz.store import accounts, head, revocations, signing_keys
from mcpweir_core.storage import schema
from mcpweir_core.storage.master_key import MasterKey
from mcpweir_core.storage.sealed_columns import follow_keys
from mcpweir_core.tokens.trust import EVERYTHING

log = logging.getLogger(__name__)

_entries = schema.revocations.c


def end_all(connection: Connection, master_key: MasterKey, past: int) -> None:
    """Accounts are dropped and not revoked at their providers: this may be a copy, whose original runs on."""
    head.advance(connection, past=past)
    follow_keys(connection, master_key)
    revocations.revoke(connection, "issuer", "", keeps_accounts=True)
    accounts.forget_all(connection)
    # Keys that were revoked since are back too. New ones also end tokens whatever the clock says.
    signing_keys.revoke(connection, master_key, None)


def end_all_if_behind(
    connection: Connection, master_key: MasterKey, seen: int, landmark: int | None = None
) -> None:
    if head.current(connection) < seen or has_lost(connection, landmark):
        end_all(connection, master_key, past=seen)
        log.warning("The database is older than it was, so all tokens, sessions and keys have been revoked")


def has_lost(connection: Connection, landmark: int | None) -> bool:
    """Whether the revocation with that number is gone, and everything has not been revoked since.

    The head alone would not show it, since the next change takes that past the gap.
    """
    if landmark is None:
        return False
    is_it_or_better = (_entries.sequence == landmark) | (_entries.handle == EVERYTHING)
    found = select(_entries.sequence).where(_entries.sequence >= landmark, is_it_or_better).limit(1)
    return connection.scalar(found) is None
