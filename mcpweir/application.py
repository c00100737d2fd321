"""The ASGI application of one worker: the authorization server and the gateway together."""

import contextlib
from collections.abc import AsyncIterator

from mcpweir.config import Config
from mcpweir.restore_guard import RestoreGuard
from mcpweir.state import open_state
from mcpweir_authz.endpoints.handler import endpoint
from mcpweir_authz.service import AuthorizationService
from mcpweir_core.asgi import App, Headers, Receive, Response, Scope, Send, error_response, json_response
from mcpweir_core.concurrency import in_background
from mcpweir_core.tokens.resource_guard import ResourceGuard
from mcpweir_gateway.route import GatewayRoute
from mcpweir_gateway.upstream import Upstream
from mcpweir_policies.engine import Policy

_NO_SUCH_SERVER = error_response(404, "not_found", "There is no such MCP server or document here.")


def load_policy(config: Config) -> Policy:
    behind_gateway = [name for name, entry in config.settings.servers.items() if entry.upstream]
    return Policy.load(config.policy_path, behind_gateway) if behind_gateway else Policy(())


class Application:
    def __init__(self, config: Config) -> None:
        settings, fleet, policy = config.settings, config.fleet, load_policy(config)
        self._store = open_state(config)
        self._restore_guard = RestoreGuard(config, self._store)
        self._authz = AuthorizationService(
            settings.issuer, settings.name, fleet, settings.tokens, settings.clients, self._store
        )
        self._upstreams = [
            Upstream(name, entry) for name, entry in settings.servers.items() if entry.upstream
        ]
        self._routes: dict[str, App] = {
            **self._authz.routes,
            "/healthz": endpoint(self._health, "GET", "HEAD", cors=False),
            "/readyz": endpoint(self._readiness, "GET", "HEAD", cors=False),
        }
        for upstream in self._upstreams:
            server = fleet.servers[upstream.name]
            guard = ResourceGuard(
                self._authz.access_tokens,
                server.resource,
                advertised_scopes=server.default_scopes,
                allowed_origins=settings.allowed_origins,
            )
            self._routes |= dict.fromkeys(guard.metadata_paths, guard.serve_metadata)
            paths = (f"/mcp/{server.name}", f"/mcp/{server.name}/")
            self._routes |= dict.fromkeys(paths, GatewayRoute(guard, policy, upstream))
        self._authz.site.router.lifespan_context = self._running

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if scope["type"] == "http" else ""
        if route := self._routes.get(path):
            await route(scope, receive, send)
        elif path.startswith(("/mcp/", "/.well-known/")):
            await _NO_SUCH_SERVER.send_to(send)
        else:
            await self._authz.site(scope, receive, send)

    def begin_shutdown(self) -> None:
        self._authz.feed.release_waiters()

    @contextlib.asynccontextmanager
    async def _running(self, _site: object) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._store.database.close)
            await stack.enter_async_context(self._authz.running())
            await stack.enter_async_context(in_background(self._restore_guard.follow(self._authz.trust)))
            for upstream in self._upstreams:
                await stack.enter_async_context(upstream.running())
            yield

    async def _health(self, _scope: Scope, _headers: Headers, _receive: Receive) -> Response:
        return json_response(200, {"status": "ok"})

    async def _readiness(self, _scope: Scope, _headers: Headers, _receive: Receive) -> Response:
        await self._authz.trust.catch_up()
        return json_response(200, {"status": "ready"})
