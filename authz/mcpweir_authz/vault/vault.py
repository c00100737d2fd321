"""Keep users' third-party tokens sealed, and give out a fresh access token, refreshing it only once."""

import asyncio
import logging
import time
from dataclasses import asdict, replace
from typing import NamedTuple

from cachetools import LRUCache
from sqlalchemy import Connection

from mcpweir_authz.fleet import Fleet, Server
from mcpweir_authz.providers.oauth_client import GrantEndedError, OAuthClient, Tokens
from mcpweir_authz.providers.remote_issuer import TIMEOUT_SECONDS, ProviderError, RemoteIssuer
from mcpweir_authz.store import accounts
from mcpweir_authz.store.accounts import Account
from mcpweir_authz.store.users import User
from mcpweir_authz.vault.settings import AccountSettings
from mcpweir_core.concurrency import SharedCalls
from mcpweir_core.durations import DAY, MINUTE
from mcpweir_core.encoding import new_id
from mcpweir_core.storage.store import Store
from mcpweir_core.tokens.trust import Trust

log = logging.getLogger(__name__)

CONNECT_PATH = "/connect"
LEASE_SECONDS = 6 * TIMEOUT_SECONDS

_CACHED_TOKENS = 10_000
_CACHE_SECONDS = 10 * MINUTE
_EARLY_SECONDS = 30
_POLL_SECONDS = 0.05
_PAUSE_SECONDS = 1


class Contents(NamedTuple):
    tokens: Tokens
    obtained_at: float
    settings: AccountSettings  # so that it can be revoked after its server has left the config

    @property
    def refresh_at(self) -> float:
        """A little before it expires, so that it does not do so on its way."""
        expires_at = self.tokens.expires_at or float("inf")
        early = min(_EARLY_SECONDS, (expires_at - self.obtained_at) / 4) if self.tokens.refresh_token else 0
        return expires_at - early


class _Cached(NamedTuple):
    access_token: str
    cursor: int
    until: float


def client_for(settings: AccountSettings) -> OAuthClient:
    return OAuthClient(settings, RemoteIssuer(settings.issuer, settings.endpoints), settings.resource)


class Vault:
    def __init__(self, fleet: Fleet, store: Store, trust: Trust) -> None:
        self.settings = {
            name: each.access.account for name, each in fleet.servers.items() if each.access.account
        }
        self.clients = {name: client_for(settings) for name, settings in self.settings.items()}
        self._fleet = fleet
        self._store = store
        self._database = store.database
        self._trust = trust
        self._cache: LRUCache[tuple[str, str], _Cached] = LRUCache(_CACHED_TOKENS)
        self._calls: SharedCalls[str | None] = SharedCalls()

    def label_of(self, server: str) -> str:
        return self.settings[server].label or server

    def link_for(self, server: str) -> str:
        """It names nobody and grants nothing: the account goes to whoever is signed in on that page."""
        return f"{self._trust.issuer}{CONNECT_PATH}/{server}"

    async def access_token(self, user_id: str, server: str, refused: str | None = None) -> str | None:
        """None if the user has no account connected. `refused` is a token that the server did not take."""
        cached, cursor = self._cache.get((user_id, server)), self._trust.cursor
        if (
            cached
            and cached.cursor == cursor
            and time.time() < cached.until
            and cached.access_token != refused
        ):
            return cached.access_token
        # Shared, so that a caller who hangs up cannot lose a refresh token that was just rotated.
        key = f"{user_id} {server} {cursor} {refused}"
        return await self._calls.run(key, lambda: self._load(user_id, self._fleet.servers[server], refused))

    async def finish(self) -> None:
        await self._calls.finish(TIMEOUT_SECONDS)

    def find(self, connection: Connection, user_id: str, server: Server) -> Account | None:
        terms = self.settings[server.name].terms
        return next(
            iter(accounts.live(connection, user_id=user_id, resource=server.canonical, terms=terms)), None
        )

    def connect(self, connection: Connection, user: User, server: Server, tokens: Tokens) -> None:
        """Advance the head too, which empties the workers' caches."""
        account_id, settings = new_id(), self.settings[server.name]
        accounts.add(
            connection,
            id=account_id,
            user_id=user.id,
            resource=server.canonical,
            terms=settings.terms,
            sealed_tokens=self._sealed(account_id, tokens, settings),
        )
        self._store.audit.record("account.connected", user=user.id, name=user.name, server=server.name)

    def contents(self, account: Account) -> Contents:
        stored = self._store.master_key.unseal_json(account.sealed_tokens, f"account {account.id}")
        settings = AccountSettings.model_validate(stored["settings"])
        return Contents(Tokens(**stored["tokens"]), stored["obtained_at"], settings)

    async def _load(self, user_id: str, server: Server, refused: str | None) -> str | None:
        cursor, deadline = self._trust.cursor, time.monotonic() + TIMEOUT_SECONDS
        was_refreshed = False
        while account := await self._database.read(self.find, user_id, server):
            contents, now = self.contents(account), time.time()
            tokens = contents.tokens
            is_refused = tokens.access_token == refused
            if (now < contents.refresh_at or was_refreshed) and not is_refused:
                if account.retire_at < now + accounts.IDLE_LIFETIME - DAY:
                    await self._database.write(accounts.note_use, id=account.id)
                until = min(contents.refresh_at, now + _CACHE_SECONDS)
                self._cache[user_id, server.name] = _Cached(tokens.access_token, cursor, until)
                return tokens.access_token
            # A server that refuses every token must not make each call a refresh.
            if not tokens.refresh_token or (is_refused and now < contents.obtained_at + _PAUSE_SECONDS):
                return None
            if time.monotonic() > deadline:
                raise ProviderError("A refresh that another worker began has not ended")
            if account.leased_until > now or not await self._database.write(
                accounts.lease, account, LEASE_SECONDS
            ):
                await asyncio.sleep(_POLL_SECONDS)
                continue
            try:
                await self._refresh(account, server, tokens.refresh_token)
            except ProviderError as error:
                log.warning("Cannot refresh an account for %s: %s", server.name, error)
                await self._database.write(accounts.release, account, None, _PAUSE_SECONDS)
                if is_refused or time.time() >= (tokens.expires_at or 0):
                    raise
                return tokens.access_token
            refused, was_refreshed = None, True
        return None

    async def _refresh(self, account: Account, server: Server, refresh_token: str) -> None:
        try:
            tokens = await self.clients[server.name].refresh(refresh_token)
        except GrantEndedError:
            await self._database.write(accounts.remove, account)
            self._store.audit.note("account.ended", user=account.user_id, server=server.name)
            return

        def keep(connection: Connection) -> None:
            # Sealed for each try, since the master key may be replaced while this waits.
            sealed = self._sealed(account.id, tokens, self.settings[server.name])
            accounts.release(connection, account, sealed)

        await self._database.write_patiently(keep)

    def _sealed(self, account_id: str, tokens: Tokens, settings: AccountSettings) -> bytes:
        stored = {
            "tokens": asdict(replace(tokens, id_token=None)),
            "obtained_at": time.time(),
            "settings": settings.model_dump(exclude_none=True),
        }
        return self._store.master_key.seal_json(stored, f"account {account_id}")
