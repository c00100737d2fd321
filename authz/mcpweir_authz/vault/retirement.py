"""Revoke the tokens of retired accounts at their provider, trying for a week, and then delete them."""

import asyncio
import logging

from sqlalchemy import Connection

from mcpweir_authz.fleet import Fleet
from mcpweir_authz.providers.remote_issuer import ProviderError
from mcpweir_authz.store import accounts, head
from mcpweir_authz.store.accounts import Account
from mcpweir_authz.vault.vault import LEASE_SECONDS, Vault, client_for
from mcpweir_core.durations import HOUR
from mcpweir_core.storage.store import Store

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 180
_AT_ONCE = 10


class Retirement:
    def __init__(self, issuer: str, fleet: Fleet, vault: Vault, store: Store) -> None:
        self._issuer = issuer
        self._fleet = fleet
        self._vault = vault
        self._store = store
        self._database = store.database

    async def begin(self) -> None:
        """Only at start: a replica that still runs with an older config must not retire a new server."""
        terms = {
            self._fleet.servers[name].canonical: each.terms for name, each in self._vault.settings.items()
        }

        def retire_outdated(connection: Connection) -> None:
            for kept in accounts.outdated(connection, f"{self._issuer}/", terms):
                head.advance(connection)
                count = accounts.retire(connection, resource=kept["resource"], terms=kept["terms"])
                log.warning("Revoking %d accounts that %s no longer uses", count, kept["resource"])

        await self._database.write(retire_outdated)

    async def run_due(self) -> bool:
        """One batch. Return whether there was one."""
        batch = await self._database.read(accounts.due, _AT_ONCE)
        await asyncio.gather(*map(self._revoke, batch))
        return bool(batch)

    async def _revoke(self, account: Account) -> None:
        attempts = account.attempts + 1
        if not await self._database.write(accounts.lease, account, LEASE_SECONDS, attempts=attempts):
            return
        contents, server = self._vault.contents(account), self._fleet.find(account.resource)
        current = self._vault.settings.get(server.name) if server else None
        # The config's secret may be newer than the one that was stored.
        is_current = server and current and current.terms == account.terms
        client = self._vault.clients[server.name] if server and is_current else client_for(contents.settings)
        try:
            outcome = "revoked" if await client.revoke(contents.tokens) else "not offered"
        except ProviderError as error:
            log.warning("Cannot revoke an account for %s at its provider: %s", account.resource, error)
            if attempts < MAX_ATTEMPTS:
                await self._database.write(accounts.release, account, None, min(2 ** (attempts - 1), HOUR))
                return
            outcome = "failed"
        await self._database.write(accounts.remove, account)
        self._store.audit.note(
            "account.deleted", user=account.user_id, resource=account.resource, at_provider=outcome
        )
