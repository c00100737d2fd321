"""Prometheus metrics. Every label's value comes from our own code or the config, never from a caller."""

import asyncio
import contextlib
import fcntl
import functools
import hmac
import os
import sys
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from pathlib import Path
from typing import IO

import prometheus_client as prometheus
from prometheus_client import multiprocess

from mcpweir.operations.settings import SHARED_METRICS_VARIABLE, MetricsSettings
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.endpoints.handler import endpoint
from mcpweir_core.asgi import NO_STORE, App, Headers, Message, Receive, Response, Scope, Send, error_response
from mcpweir_core.audit.writer import AuditLog
from mcpweir_core.tokens.bearer import presented_in
from mcpweir_core.tokens.feed_format import FEED_PATH

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)
_SAMPLE_SECONDS = 0.5
_DATABASE_SILENCE_SECONDS = 2
_HUNG_UP = 499  # as nginx logs it
_REFUSED = {"token.refused": "access_token", "client_auth.failed": "client", "token.replayed": "replayed"}
_LISTEN = (b"mcp-method", b"subscriptions/listen")
_UNAUTHORIZED = error_response(
    401, "invalid_token", "Send the token of `metrics.token`.", [(b"www-authenticate", b"Bearer")]
)
_ELSEWHERE = error_response(404, "not_found", "Metrics are at /metrics.")


class Metrics:
    def __init__(
        self, settings: MetricsSettings, servers: Collection[str], audit: AuditLog, trust: DatabaseTrust
    ) -> None:
        self._token, self._servers, self._audit, self._trust = settings.token, servers, audit, trust
        self._shared_folder = os.environ.get(SHARED_METRICS_VARIABLE)
        self._registry = prometheus.CollectorRegistry()
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.endpoint = endpoint(self._scrape, "GET", cors=False)

        counter = functools.partial(prometheus.Counter, namespace="mcpweir", registry=self._registry)
        gauge = functools.partial(prometheus.Gauge, namespace="mcpweir", registry=self._registry)

        def counters(name: str, about: str, *labels: str) -> Callable[..., prometheus.Counter]:
            return functools.cache(counter(name, about, labels).labels)  # `labels` is slow

        self._requests = counters("requests", "HTTP requests that were answered.", "route", "status")
        self._events = counters("events", "Events of the audit log.", "event")
        self._tokens = counters("tokens_issued", "Access tokens that were issued.", "server")
        self._decisions = counters("decisions", "Calls that the policy judged.", "server", "effect")
        self._sign_ins = counters("sign_ins", "Attempts of people to sign in.", "outcome")
        self._refusals = counters("refusals", "Credentials that were refused.", "credential")
        self._failures = counters("upstream_failures", "Requests that an upstream failed.", "server")
        self._revocations = counter("revocations", "Revocations, wherever they were made.")
        self._durations = prometheus.Histogram(
            "mcpweir_request_duration_seconds",
            "From a request's head to the end of its answer.",
            ["route"],
            registry=self._registry,
            buckets=_BUCKETS,
        )
        worst = functools.partial(gauge, multiprocess_mode="livemin")
        self._database_up = worst("database_up", "Whether the database can be read.")
        self._audit_up = worst("audit_log_up", "Whether the audit log can be written.")
        self._synced = worst("revocations_synced_timestamp_seconds", "When revocations were last read.")
        gauge("workers", "Worker processes.", multiprocess_mode="livesum").set(1)

        # A series that first appears at 1 shows no increase.
        for name in servers:
            self._tokens(name)
            self._failures(name)
            for effect in ("allow", "ask", "deny"):
                self._decisions(name, effect)
        for outcome in ("succeeded", "failed"):
            self._sign_ins(outcome)
        for credential in _REFUSED.values():
            self._refusals(credential)
        audit.observers.append(self._count)

    def timed(self, route: str, app: App) -> App:
        route = "/.well-known" if route.startswith("/.well-known/") else route.rstrip("/")
        durations = functools.cache(lambda: self._durations.labels(route))
        is_gateway = route.startswith("/mcp/")

        async def timed_app(scope: Scope, receive: Receive, send: Send) -> None:
            # What another worker relayed, over a Unix socket, has been counted there.
            if scope["type"] != "http" or scope["server"][1] is None:
                await app(scope, receive, send)
                return
            status, start = 0, time.perf_counter()

            def note_status(message: Message) -> Awaitable[None]:
                nonlocal status
                status = message.get("status", status)
                return send(message)

            try:
                await app(scope, receive, note_status)
                status = status or _HUNG_UP
            finally:
                self._requests(route, status or 500).inc()
                is_standing = is_gateway and (scope["method"] == "GET" or _LISTEN in scope["headers"])
                if not is_standing and route != FEED_PATH:
                    durations().observe(time.perf_counter() - start)

        return timed_app

    async def alone(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The application for an address of their own."""
        await (
            self.endpoint(scope, receive, send) if scope["path"] == "/metrics" else _ELSEWHERE.send_to(send)
        )

    async def keep_sampling(self) -> None:
        cursor = self._trust.cursor
        with self._counting_lock() as lock:
            while True:
                self._database_up.set(self._trust.age < _DATABASE_SILENCE_SECONDS)
                self._synced.set(time.time() - self._trust.age)
                self._audit_up.set(not self._audit.is_failing)
                with contextlib.suppress(BlockingIOError):
                    if lock:  # every worker learns of each revocation, and one counts it
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._revocations.inc(len(self._trust.entries_after(cursor, sys.maxsize)))
                cursor = self._trust.cursor
                await asyncio.sleep(_SAMPLE_SECONDS)

    def _counting_lock(self) -> contextlib.AbstractContextManager[IO[str] | None]:
        folder = self._shared_folder
        return Path(folder, "revocations.lock").open("w") if folder else contextlib.nullcontext()

    def _count(self, event: str, fields: Mapping[str, object]) -> None:
        self._events(event).inc()
        match event:
            case "call":
                self._decisions(fields["server"], fields["effect"]).inc()
            case "token.issued":
                self._tokens(name if (name := fields.get("server")) in self._servers else "").inc()
            case "upstream.failed":
                self._failures(fields["subject"]).inc()
            case "sign_in" | "sign_in.failed":
                self._sign_ins("succeeded" if event == "sign_in" else "failed").inc()
            case _ if event in _REFUSED:
                self._refusals(_REFUSED[event]).inc()

    async def _scrape(self, _scope: Scope, headers: Headers, _receive: Receive) -> Response:
        if self._token and not hmac.compare_digest(
            (presented.token if (presented := presented_in(headers)) else "").encode(), self._token.encode()
        ):
            return _UNAUTHORIZED
        content_type = (b"content-type", prometheus.CONTENT_TYPE_PLAIN_0_0_4.encode())
        return Response(200, [content_type, NO_STORE], await asyncio.to_thread(self._exposition))

    def _exposition(self) -> bytes:
        if not self._shared_folder:
            return prometheus.generate_latest(self._registry)
        for path in Path(self._shared_folder).glob("gauge_livesum_*.db"):
            try:
                os.kill(pid := int(path.stem.rpartition("_")[2]), 0)
            except (ProcessLookupError, PermissionError):
                with contextlib.suppress(FileNotFoundError):  # another worker was quicker
                    multiprocess.mark_process_dead(pid, self._shared_folder)  # type: ignore[no-untyped-call]
        of_all = multiprocess.MultiProcessCollector(None, self._shared_folder)  # type: ignore[no-untyped-call]
        return prometheus.generate_latest(of_all)
