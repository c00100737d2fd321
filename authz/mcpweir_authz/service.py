"""Assemble the authorization server from its parts."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from mcpweir_authz.clients.authentication import ClientAuthenticator
from mcpweir_authz.clients.directory import ClientDirectory
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.decision_board import DecisionBoard
from mcpweir_authz.endpoints import discovery
from mcpweir_authz.endpoints.backchannel_logout import BackChannelLogout
from mcpweir_authz.endpoints.client_requests import ClientRequests
from mcpweir_authz.endpoints.device_authorization import DeviceAuthorization
from mcpweir_authz.endpoints.feed import FeedEndpoint
from mcpweir_authz.endpoints.handler import endpoint
from mcpweir_authz.endpoints.registration import RegistrationEndpoint
from mcpweir_authz.endpoints.token import TokenEndpoint
from mcpweir_authz.endpoints.token_status import TokenStatus
from mcpweir_authz.endpoints.userinfo import UserInfoEndpoint
from mcpweir_authz.fleet import Fleet
from mcpweir_authz.grants.authorization_code import AlwaysS256, CodeGrant
from mcpweir_authz.grants.client_credentials import MachineGrant
from mcpweir_authz.grants.device_code import DeviceGrant
from mcpweir_authz.grants.identity_assertion import IdentityAssertionGrant
from mcpweir_authz.grants.refresh_token import RefreshGrant
from mcpweir_authz.grants.token_exchange import ExchangeGrant
from mcpweir_authz.grants.workload import WorkloadGrant
from mcpweir_authz.minting import Minter
from mcpweir_authz.oauth import OAuthServer
from mcpweir_authz.providers import workloads
from mcpweir_authz.providers.identity_provider import IdentityProvider
from mcpweir_authz.providers.rechecks import Rechecks
from mcpweir_authz.providers.remote_issuer import TIMEOUT_SECONDS
from mcpweir_authz.settings import IssuerSettings
from mcpweir_authz.store import head, one_time
from mcpweir_authz.store.upkeep import keep_up
from mcpweir_authz.vault.retirement import Retirement
from mcpweir_authz.vault.vault import Vault
from mcpweir_core.asgi import App, Receive, Scope, Send
from mcpweir_core.concurrency import Tasks, in_background
from mcpweir_core.guarded_fetch import GuardedFetcher
from mcpweir_core.storage.store import Store
from mcpweir_core.tokens import dpop
from mcpweir_core.tokens.access_tokens import AccessTokens
from mcpweir_core.tokens.feed_format import FEED_PATH, JWKS_PATH
from mcpweir_core.urls import parse_http_url
from mcpweir_policies.approvals import Approvals

log = logging.getLogger(__name__)

_UPKEEP_SECONDS = 60
_CHORE_SECONDS = 1

Chore = Callable[[], Awaitable[bool | None]]  # true if there may be more to do at once


class AuthorizationService:
    def __init__(self, settings: IssuerSettings, fleet: Fleet, store: Store, approvals: Approvals) -> None:
        self._settings, self._store = settings, store
        self.trust = trust = DatabaseTrust(settings.issuer, store)
        self.access_tokens = AccessTokens(trust)
        self.feed = FeedEndpoint(trust)
        self.minter = Minter(trust, settings.tokens)
        self.vault = Vault(fleet, store, trust)

        providers = [IdentityProvider(name, each) for name, each in settings.sign_in.providers.items()]
        self._sign_in_providers = {each.name: each for each in providers if each.settings.client_id}
        self._rechecks = Rechecks(self._sign_in_providers.values(), store)
        self._retirement = Retirement(settings.issuer, fleet, self.vault, store)
        self._board = DecisionBoard(store.database)
        if settings.sign_in.admin_group:
            store.audit.observers.append(self._board.observe)

        by_issuer = workloads.by_issuer(settings.workloads)
        self._server = server = OAuthServer(
            self.access_tokens,
            fleet,
            settings.tokens,
            store,
            self.minter,
            providers,
            by_issuer,
        )
        server.register_grant(MachineGrant)
        server.register_grant(RefreshGrant)
        server.register_grant(CodeGrant, [AlwaysS256()])
        for grant in (ExchangeGrant, DeviceGrant, IdentityAssertionGrant, WorkloadGrant):
            server.register_grant(grant)

        fetcher = GuardedFetcher(allow_loopback=parse_http_url(settings.issuer).is_loopback)
        configured = [workload.client for each in by_issuer.values() for workload in each]
        self._directory = ClientDirectory(settings.clients, store.database, trust, fetcher, configured)
        self.routes = self._endpoints()
        self._approvals = approvals
        self._pages: App | None = None

    async def site(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Loaded at the first visit, so a worker that serves only machines is spared 12 MB."""
        if self._pages is None:
            pages = await asyncio.to_thread(self._assemble_pages)
            self._pages = self._pages or pages
        await self._pages(scope, receive, send)

    async def spend_proof(self, proof: dpop.Proof) -> None:
        await self._store.database.write(one_time.spend_proof, proof)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # After a restore, this lifts new tokens above the revocations that verifiers still remember.
        await self._store.database.write(head.advance)
        await self._rechecks.begin(takes_passwords=self._settings.sign_in.passwords)
        await self._retirement.begin()
        for_accounts = _CHORE_SECONDS if self.vault.settings else _UPKEEP_SECONDS
        chores: dict[str, tuple[Chore, float]] = {
            "sweep the database": (
                partial(keep_up, self._store, self._settings.tokens.key_lifetime),
                _UPKEEP_SECONDS,
            ),
            "ask the identity providers": (self._rechecks.run_due, _CHORE_SECONDS),
            "revoke retired accounts": (self._retirement.run_due, for_accounts),
            "note recent decisions": (self._board.flush, _CHORE_SECONDS),
        }
        stopping, tasks = asyncio.Event(), Tasks()
        async with in_background(self.trust.follow()):
            await self.trust.catch_up()
            try:
                for what, (chore, seconds) in chores.items():
                    tasks.start(_repeat(what, chore, seconds, stopping))
                yield
            finally:
                # A refresh that is cut off would lose the token that its provider has just rotated.
                stopping.set()
                await asyncio.gather(tasks.finish(TIMEOUT_SECONDS), self.vault.finish())

    def _endpoints(self) -> dict[str, App]:
        server, store, clients = self._server, self._store, self._settings.clients
        client_paths = (
            "",
            discovery.GRANT_PATH,
            discovery.REVOKE_PATH,
            discovery.INTROSPECT_PATH,
            discovery.DEVICE_PATH,
        )
        audiences = frozenset(server.issuer + path for path in client_paths)
        requests = ClientRequests(self.trust, ClientAuthenticator(self._directory, store, audiences))
        status, published = (
            TokenStatus(server, requests),
            discovery.Discovery(self.trust, server.fleet, clients),
        )
        routes = {
            **dict.fromkeys(discovery.DISCOVERY_PATHS, endpoint(published.document, "GET", "HEAD")),
            JWKS_PATH: endpoint(published.jwks, "GET", "HEAD"),
            FEED_PATH: endpoint(self.feed, "GET", cors=False),
            discovery.GRANT_PATH: endpoint(TokenEndpoint(server, requests, self._directory), "POST"),
            discovery.DEVICE_PATH: endpoint(DeviceAuthorization(server, requests), "POST"),
            discovery.REVOKE_PATH: endpoint(status.revoke, "POST"),
            discovery.INTROSPECT_PATH: endpoint(status.introspect, "POST", cors=False),
            discovery.USERINFO_PATH: endpoint(
                UserInfoEndpoint(self.access_tokens, store.database), "GET", "POST"
            ),
        }
        for name, provider in self._sign_in_providers.items():
            routes[f"{discovery.SIGN_IN_PATH}/{name}/logout"] = endpoint(
                BackChannelLogout(provider, store), "POST", cors=False
            )
        if clients.registration:
            routes[discovery.REGISTER_PATH] = endpoint(RegistrationEndpoint(clients, store.database), "POST")
        return routes

    def _assemble_pages(self) -> App:
        from mcpweir_authz.pages.assembly import assemble

        return assemble(
            self._settings,
            self._server,
            self.trust,
            self._directory,
            self._sign_in_providers,
            self.vault,
            self._approvals,
        )


async def _repeat(what: str, chore: Chore, seconds: float, stopping: asyncio.Event) -> None:
    has_failed = False
    while not stopping.is_set():
        try:
            if await chore():
                continue
            has_failed = False
        except Exception as error:  # the next round does the same work
            if not has_failed:
                log.error("Cannot %s: %r", what, error)
            has_failed = True
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), seconds)
