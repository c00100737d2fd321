"""Assemble the authorization server from its parts."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from mcpweir_authz.clients.authentication import ClientAuthenticator
from mcpweir_authz.clients.directory import ClientDirectory
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.endpoints import discovery
from mcpweir_authz.endpoints.client_requests import ClientRequests
from mcpweir_authz.endpoints.feed import FeedEndpoint
from mcpweir_authz.endpoints.handler import endpoint
from mcpweir_authz.endpoints.registration import RegistrationEndpoint
from mcpweir_authz.endpoints.token import TokenEndpoint
from mcpweir_authz.endpoints.token_status import TokenStatus
from mcpweir_authz.endpoints.userinfo import UserInfoEndpoint
from mcpweir_authz.fleet import Fleet
from mcpweir_authz.grants.authorization_code import AlwaysS256, CodeGrant
from mcpweir_authz.grants.client_credentials import MachineGrant
from mcpweir_authz.grants.refresh_token import RefreshGrant
from mcpweir_authz.minting import Minter
from mcpweir_authz.oauth import OAuthServer
from mcpweir_authz.pages.approvals import ApprovalPages
from mcpweir_authz.pages.authorize import AuthorizePages
from mcpweir_authz.pages.browser import Browsers
from mcpweir_authz.pages.rendering import Renderer
from mcpweir_authz.pages.sign_in import SignInPages
from mcpweir_authz.pages.site import build_site
from mcpweir_authz.settings import ClientSettings, TokenSettings
from mcpweir_authz.store import head
from mcpweir_authz.store.upkeep import keep_up
from mcpweir_core.asgi import App
from mcpweir_core.concurrency import in_background
from mcpweir_core.guarded_fetch import GuardedFetcher
from mcpweir_core.storage.store import Store
from mcpweir_core.tokens.access_tokens import AccessTokens
from mcpweir_core.tokens.feed import FEED_PATH, JWKS_PATH
from mcpweir_core.urls import parse_http_url
from mcpweir_policies.approvals import Approvals

log = logging.getLogger(__name__)

_UPKEEP_SECONDS = 60


class AuthorizationService:
    def __init__(
        self,
        issuer: str,
        name: str,
        fleet: Fleet,
        tokens: TokenSettings,
        clients: ClientSettings,
        store: Store,
        approvals: Approvals,
    ) -> None:
        url, database = parse_http_url(issuer), store.database
        self.trust = trust = DatabaseTrust(issuer, store)
        self.access_tokens = AccessTokens(trust)
        self.feed = FeedEndpoint(trust)
        self._store = store
        self._key_lifetime = tokens.key_lifetime

        self.minter = Minter(trust, tokens)
        server = OAuthServer(issuer, fleet, tokens, store, self.minter)
        server.register_grant(MachineGrant)
        server.register_grant(RefreshGrant)
        server.register_grant(CodeGrant, [AlwaysS256()])

        directory = ClientDirectory(clients, database, trust, GuardedFetcher(allow_loopback=url.is_loopback))
        client_paths = ("", discovery.GRANT_PATH, discovery.REVOKE_PATH, discovery.INTROSPECT_PATH)
        audiences = frozenset(issuer + path for path in client_paths)
        requests = ClientRequests(trust, ClientAuthenticator(directory, store, audiences))
        status = TokenStatus(server, requests, self.access_tokens)
        published = discovery.Discovery(trust, fleet, clients)

        self.routes: dict[str, App] = {
            **dict.fromkeys(discovery.DISCOVERY_PATHS, endpoint(published.document, "GET", "HEAD")),
            JWKS_PATH: endpoint(published.jwks, "GET", "HEAD"),
            FEED_PATH: endpoint(self.feed, "GET", cors=False),
            discovery.GRANT_PATH: endpoint(TokenEndpoint(server, requests, directory), "POST"),
            discovery.REVOKE_PATH: endpoint(status.revoke, "POST"),
            discovery.INTROSPECT_PATH: endpoint(status.introspect, "POST", cors=False),
            discovery.USERINFO_PATH: endpoint(UserInfoEndpoint(self.access_tokens, database), "GET", "POST"),
        }
        if clients.registration:
            self.routes[discovery.REGISTER_PATH] = endpoint(RegistrationEndpoint(clients, database), "POST")

        renderer, browsers = Renderer(name, url.authority), Browsers(issuer, store)
        sign_in = SignInPages(store, browsers, renderer)
        authorize = AuthorizePages(server, trust, directory, browsers, sign_in, renderer)
        self.site = build_site(
            authorize, sign_in, ApprovalPages(approvals, fleet, browsers, sign_in, renderer), renderer
        )

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # After a restore, this lifts new tokens above the revocations that verifiers still remember.
        await self._store.database.write(head.advance)
        async with in_background(self.trust.follow()), in_background(self._keep_up()):
            await self.trust.catch_up()
            yield

    async def _keep_up(self) -> None:
        while True:
            try:
                await keep_up(self._store, self._key_lifetime)
            except Exception as error:  # the next round does the same work
                log.error("Cannot sweep the database: %r", error)
            await asyncio.sleep(_UPKEEP_SECONDS)
