"""Assemble the gateway for each server behind it."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import TTLCache

from mcpweir.config import Config
from mcpweir.sandboxing import sandbox_of
from mcpweir_authz.service import AuthorizationService
from mcpweir_core.asgi import App
from mcpweir_core.concurrency import in_background
from mcpweir_core.storage.store import Store
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.tokens.resource_guard import ResourceGuard
from mcpweir_gateway.accounts import AccountGateway, Accounts, AccountUpstream
from mcpweir_gateway.gateway import Gateway
from mcpweir_gateway.homes import ServerHome
from mcpweir_gateway.http_upstream import HttpUpstream, Mint
from mcpweir_gateway.legacy.endpoint import LegacyEndpoint
from mcpweir_gateway.legacy.notes import Notes
from mcpweir_gateway.privacy import Privacy
from mcpweir_gateway.route import GatewayRoute
from mcpweir_gateway.services import Services
from mcpweir_gateway.shares import Shares
from mcpweir_gateway.stdio_upstream import StdioUpstream
from mcpweir_gateway.upstream import Upstream
from mcpweir_gateway.webhook import Webhook
from mcpweir_policies.approvals import Approvals
from mcpweir_policies.in_force import InForce

if TYPE_CHECKING:
    from mcpweir_gateway.workers import Workers

_MINTED_TOKENS = 10_000
_MINTED_REUSE_SECONDS = 30  # each lasts at least a minute


def new_upstream(
    config: Config, name: str, mint: Mint, state_folder: Path, accounts: Accounts | None
) -> Upstream:
    entry = config.settings.servers[name]
    if entry.command:
        return StdioUpstream(name, entry, config.path.parent, state_folder, sandbox_of(config, name))
    if entry.account and accounts:
        return AccountUpstream(name, entry, mint, accounts)
    return HttpUpstream(name, entry, mint)


def _home_of(config: Config, store: Store, upstream: Upstream) -> ServerHome | None:
    name, entry = upstream.name.lower(), config.settings.servers[upstream.name]
    if store.database.is_sqlite or not entry.is_sticky:
        return None
    folder = config.state_folder / "servers" / name
    return ServerHome(
        upstream.name, store.database, folder, is_lasting=entry.keeps_files, reset=upstream.start_over
    )


class Gateways:
    def __init__(
        self,
        config: Config,
        store: Store,
        authz: AuthorizationService,
        in_force: InForce,
        approvals: Approvals,
        workers: "Workers | None",
    ) -> None:
        settings, fleet = config.settings, config.fleet
        self._authz = authz
        self._workers = workers
        self._notes = Notes(store)
        self._minted: TTLCache[tuple[str, str, int], str] = TTLCache(_MINTED_TOKENS, _MINTED_REUSE_SECONDS)
        self._services = Services(
            settings.issuer,
            store,
            in_force,
            approvals,
            settings.approvals,
            Webhook(settings.approvals),
            Privacy(store, in_force),
        )
        self._upstreams = [
            new_upstream(config, name, self._mint, config.state_folder / "servers", authz.vault)
            for name in config.behind_gateway
        ]
        self._gateway_routes: list[GatewayRoute] = []
        self.routes: dict[str, App] = {}
        shares = Shares()
        for upstream in self._upstreams:
            server = fleet.servers[upstream.name]
            gateway = (AccountGateway if isinstance(upstream, AccountUpstream) else Gateway)(
                upstream, self._services
            )
            guard = ResourceGuard(
                authz.access_tokens,
                server.resource,
                advertised_scopes=server.default_scopes,
                allowed_origins=settings.allowed_origins,
                on_refusal=store.audit.tally,
                require_dpop=server.access.require_dpop,
                spend_proof=authz.spend_proof,
            )
            legacy = LegacyEndpoint(gateway, store, self._notes)
            route = GatewayRoute(guard, gateway, legacy, workers, _home_of(config, store, upstream), shares)
            self._gateway_routes.append(route)
            self.routes |= dict.fromkeys(guard.metadata_paths, guard.serve_metadata)
            self.routes |= dict.fromkeys((f"/mcp/{server.name}", f"/mcp/{server.name}/"), route)

    def end_standing_streams(self) -> None:
        for route in self._gateway_routes:
            route.end_standing_streams()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._services.webhook.close)
            await stack.enter_async_context(
                in_background(self._services.in_force.follow(self._services.store))
            )
            await stack.enter_async_context(in_background(self._notes.follow()))
            for upstream in self._upstreams:
                await stack.enter_async_context(upstream.running())
            if self._workers:
                await stack.enter_async_context(self._workers.running())
            yield

    def _mint(self, caller: Caller, audience: str) -> str:
        key = (caller.claims["jti"], audience, self._authz.trust.cursor)  # the cursor moves when keys change
        token = self._minted.get(key)
        if token is None:
            token = self._minted[key] = self._authz.minter.for_upstream(caller, audience)
        return token
