"""Sweep expired rows and rotate old keys. No check relies on the sweep: each read tests expiry itself."""

import time

from mcpweir_authz.settings import TOKEN_HORIZON
from mcpweir_authz.store import signing_keys
from mcpweir_core.durations import MINUTE
from mcpweir_core.storage import schema
from mcpweir_core.storage.database import tidy
from mcpweir_core.storage.store import Store

_BATCH = 1000
_KEPT_PAST_EXPIRY = {
    schema.revocations: 0,
    schema.sessions: 0,
    schema.clients: 0,
    schema.client_documents: 0,
    schema.counters: 0,
    schema.approvals: 0,
    schema.ledger: 0,
    schema.handles: 0,
    schema.placeholders: 0,
    schema.turns: 10 * MINUTE,  # they go by the clock of the database
    schema.mcp_sessions: 0,
    schema.session_notes: 0,
    schema.provider_sessions: 0,
    schema.departures: 0,
    schema.devices: 10 * MINUTE,  # a device that asks late is told that it expired
    schema.decision_counts: 0,
    schema.recent_decisions: 0,
    schema.grants: TOKEN_HORIZON,  # its last access token must stay revocable
}


async def keep_up(store: Store, key_lifetime: int) -> None:
    database = store.database
    await database.write(signing_keys.maintain, store.master_key, key_lifetime)
    for table, seconds in _KEPT_PAST_EXPIRY.items():
        is_expired = table.c.expires_at < int(time.time()) - seconds
        while await database.write(tidy, table, is_expired, _BATCH) >= _BATCH:
            pass
