"""The ASGI application of one worker: the authorization server and the gateway together."""

import asyncio
import contextlib
import traceback
from collections.abc import AsyncIterator, Callable, Collection
from typing import TYPE_CHECKING

from mcpweir.config import Config
from mcpweir.gateways import Gateways
from mcpweir.operations.settings import MetricsSettings
from mcpweir.restore_guard import RestoreGuard
from mcpweir.state import open_state
from mcpweir_authz.endpoints.handler import endpoint
from mcpweir_authz.service import AuthorizationService
from mcpweir_core.asgi import App, Headers, Receive, Response, Scope, Send, error_response, json_response
from mcpweir_core.concurrency import in_background
from mcpweir_policies.approvals import Approvals
from mcpweir_policies.in_force import InForce

if TYPE_CHECKING:
    from mcpweir_gateway.workers import Workers

Serve = Callable[[App], contextlib.AbstractAsyncContextManager[None]]

_STOPPING = error_response(503, "temporarily_unavailable", "This server is shutting down.")
_NO_SUCH_SERVER = error_response(404, "not_found", "There is no such MCP server or document here.")


class Application:
    def __init__(
        self, config: Config, workers: "Workers | None" = None, serve_metrics: Serve | None = None
    ) -> None:
        settings, in_force = config.settings, InForce(config.policy_files)
        self._store = store = open_state(config)
        self._restore_guard = RestoreGuard(config, store)
        approvals = Approvals(store, lambda caller, target: in_force.policy.could_allow(caller, target))
        self._authz = AuthorizationService(settings, config.fleet, store, approvals)
        self._gateways = Gateways(config, store, self._authz, in_force, approvals, workers)
        self._routes: dict[str, App] = {
            **self._authz.routes,
            **self._gateways.routes,
            "/healthz": endpoint(self._health, "GET", "HEAD", cors=False),
            "/readyz": endpoint(self._readiness, "GET", "HEAD", cors=False),
        }
        self._site: App = self._authz.site
        self._alongside: list[Callable[[], contextlib.AbstractAsyncContextManager[None]]] = []
        self.is_stopping = False
        if settings.metrics:
            self._measure(settings.metrics, settings.servers, serve_metrics)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if scope["type"] == "http" else ""
        if route := self._routes.get(path):
            await route(scope, receive, send)
        elif path.startswith(("/mcp/", "/.well-known/")):
            await _NO_SUCH_SERVER.send_to(send)
        elif scope["type"] == "lifespan":
            await self._live(receive, send)
        else:
            await self._site(scope, receive, send)

    def begin_shutdown(self) -> None:
        self._authz.feed.release_waiters()
        self._gateways.end_standing_streams()

    def _measure(self, settings: MetricsSettings, servers: Collection[str], serve: Serve | None) -> None:
        from mcpweir.operations.metrics import Metrics

        metrics = Metrics(settings, servers, self._store.audit, self._authz.trust)
        self._routes = {path: metrics.timed(path, app) for path, app in self._routes.items()}
        self._site = metrics.timed("pages", self._site)
        self._alongside.append(lambda: in_background(metrics.keep_sampling()))
        if not settings.listen:
            self._routes["/metrics"] = metrics.endpoint
        elif serve:
            self._alongside.append(lambda: serve(metrics.alone))

    async def _live(self, receive: Receive, send: Send) -> None:
        """The ASGI lifespan protocol."""
        stage = (await receive())["type"]
        try:
            async with self._running():
                await send({"type": f"{stage}.complete"})
                stage = (await receive())["type"]
        except Exception:
            await send({"type": f"{stage}.failed", "message": traceback.format_exc()})
        else:
            await send({"type": f"{stage}.complete"})

    @contextlib.asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        audit = self._store.audit
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._store.close)
            audit.record("worker.started")
            await asyncio.to_thread(audit.sync)  # from here on, the loss of this chain would show
            await stack.enter_async_context(in_background(audit.keep_syncing()))
            await stack.enter_async_context(self._authz.running())
            await stack.enter_async_context(in_background(self._restore_guard.follow(self._authz.trust)))
            for start in self._alongside:
                await stack.enter_async_context(start())
            await stack.enter_async_context(self._gateways.running())
            yield

    async def _health(self, _scope: Scope, _headers: Headers, _receive: Receive) -> Response:
        return json_response(200, {"status": "ok"})

    async def _readiness(self, _scope: Scope, _headers: Headers, _receive: Receive) -> Response:
        if self.is_stopping:
            return _STOPPING
        await self._authz.trust.catch_up()
        self._store.audit.check()
        return json_response(200, {"status": "ready"})
