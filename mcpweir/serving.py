"""Run the application under uvicorn, in one worker or several."""

import asyncio
import contextlib
import gc
import logging
import logging.config
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from mcpweir import standby
from mcpweir.application import Application
from mcpweir.config import Config
from mcpweir.http_protocol import BoundedConfig
from mcpweir.operations.audit_stream import copying_to_stdout
from mcpweir.operations.logs import logging_config
from mcpweir.operations.settings import SHARED_METRICS_VARIABLE, Address
from mcpweir.operations.tls import server_context
from mcpweir.sandboxing import sandbox_of
from mcpweir.state import open_state
from mcpweir.unnamed_proxy import behind_proxy, has_unnamed_proxy
from mcpweir_core import egress
from mcpweir_core.asgi import App, Receive, Scope, Send
from mcpweir_core.errors import OperatorError
from mcpweir_core.tokens.resource_guard import RELAYED
from mcpweir_core.yaml_file import YamlFile
from mcpweir_policies.in_force import InForce

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 0.25
_STDERR = 2
_SHORT_PATH = 60
_YOUNG_OBJECTS_PER_COLLECTION = 200_000
_IDLE_CONNECTION_SECONDS = 75  # longer than proxies and clients keep theirs, so that they close first
_HTTP_OPTIONS: dict[str, Any] = {
    "interface": "asgi3",
    "ws": "none",
    "access_log": False,  # query strings carry state and hints
    "server_header": False,
    "timeout_keep_alive": _IDLE_CONNECTION_SECONDS,
}


def serve(config: Config, workers: int) -> None:
    # Workers pass requests to each other through sockets, whose paths must be short.
    parent = None if len(tempfile.gettempdir()) < _SHORT_PATH else "/tmp"  # nosec B108
    private = (
        tempfile.TemporaryDirectory(prefix="mcpweir-", dir=parent)
        if workers > 1
        else contextlib.nullcontext("")
    )
    with private as sockets:
        _serve(config, workers, Path(sockets))


def _serve(config: Config, workers: int, sockets: Path) -> None:
    settings = config.settings
    _check_certificates(config)
    logging.config.dictConfig(logging_config(settings.logging))
    # Mistakes surface here, once and readably, rather than in each worker.
    InForce(config.policy_files)
    for name in config.behind_gateway:
        sandbox_of(config, name)
    # Uvicorn raises the signal again once it has stopped, which by default would skip our own tidying up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with contextlib.ExitStack() as stack:
        listener, for_metrics = stack.enter_context(_listener(config.listen, "listen")), None
        if settings.metrics and settings.metrics.listen:
            for_metrics = stack.enter_context(_listener(settings.metrics.listen, "metrics.listen"))
        if settings.metrics and workers > 1:
            os.environ[SHARED_METRICS_VARIABLE] = str(sockets)  # a worker reads it as it imports the library
        options = _options(
            config, workers, partial(_start_worker, config.path, workers, sockets, for_metrics)
        )
        standby.wait_for_database(config, options, listener)
        with contextlib.closing(open_state(config)) as store:
            if settings.logging.audit_to_stdout:
                stack.enter_context(copying_to_stdout(config.audit_folder))
            store.audit.record("server.started", workers=workers)
            standby.warn_if_not_durable(store)
        _announce(config)
        _run(options, listener)


def _check_certificates(config: Config) -> None:
    network, tls, outgoing = config.settings.network, config.settings.tls, egress.current()
    checks: dict[tuple[str, ...], Callable[[], object]] = {}
    if network.ca_files:
        checks["network", "ca_files"] = partial(outgoing.tls_for, "")
    for host in network.client_certificates:
        checks["network", "client_certificates", host] = partial(outgoing.tls_for, host)
    if tls:
        checks["tls",] = partial(server_context, tls.within(config.path.parent))
    for location, check in checks.items():
        try:
            check()
        except egress.EgressError as error:
            raise YamlFile(config.path).error(location, f"{error}.") from None


def _listener(address: Address, key: str) -> socket.socket:
    host, port = address
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OperatorError(f"Cannot listen on {host}:{port}: {error.strerror}. Change `{key}`.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(config: Config) -> None:
    settings = config.settings
    log.info("Listening on %s:%d as %s", *config.listen, settings.issuer)
    for server in config.fleet.servers.values():
        log.info("Server %s is at %s", server.name, server.resource)


def _options(config: Config, workers: int, start_worker: Callable[[], App]) -> uvicorn.Config:
    settings, tls = config.settings, config.settings.tls
    return BoundedConfig(
        start_worker,
        factory=True,
        lifespan="on",
        workers=workers,
        log_config=logging_config(settings.logging),
        proxy_headers=bool(settings.trusted_proxies),
        forwarded_allow_ips=settings.trusted_proxies,
        ssl_context_factory=partial(server_context, tls.within(config.path.parent)) if tls else None,
        timeout_worker_healthcheck=30,
        timeout_lame_duck=settings.shutdown.delay,
        timeout_graceful_shutdown=settings.shutdown.timeout,
        **_HTTP_OPTIONS,
    )


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        for listener in self.sockets:
            listener.close()  # or connections would queue up here while the workers finish their calls
        super().terminate_all()


def _run(options: uvicorn.Config, listener: socket.socket) -> None:
    if options.workers > 1:
        _Supervisor(options, sockets=[listener]).run()
        return
    worker = uvicorn.Server(options)
    worker.run([listener])
    if not worker.started:
        raise OperatorError("The server did not start. The log above says why.")


def _start_worker(config_path: Path, count: int, sockets: Path, for_metrics: socket.socket | None) -> App:
    _keep_descriptors_from_children()
    config = Config.load(config_path)
    logging.captureWarnings(True)
    shutdown = config.settings.shutdown

    def listen(path: Path) -> contextlib.AbstractAsyncContextManager[None]:
        return _also_serving(relayed, shutdown.timeout, uds=str(path))

    def relayed(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return application({**scope, RELAYED: True}, receive, send)

    workers = None
    if count > 1:
        from mcpweir_gateway.workers import Workers  # it brings aiohttp, which one worker may never need

        workers = Workers(sockets, count, listen)
    application: Application = Application(
        config,
        workers,
        partial(_also_serving, timeout=0, sockets=[for_metrics]) if for_metrics else None,
    )
    # With the defaults, a few hundred open requests make the collector walk every loaded module, often.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS_PER_COLLECTION)
    if supervisor := multiprocessing.parent_process():
        _stop_when_readable(supervisor.sentinel)  # or a killed supervisor would leave its port taken
    # Uvicorn tells an application of a shutdown only once every request has ended.
    for number in (signal.SIGINT, signal.SIGTERM):
        _also_on_signal(number, partial(_wind_down, application, shutdown.delay))
    return behind_proxy(application) if has_unnamed_proxy(config.settings) else application


def _keep_descriptors_from_children() -> None:
    """Uvloop closes none for a child. A stdio server would get our listener, and pipes to the supervisor."""
    for number in (int(each.name) for each in list(Path("/dev/fd").iterdir())):
        if number > _STDERR:
            with contextlib.suppress(OSError):  # that of the listing itself is gone
                os.set_inheritable(number, False)


def _wind_down(application: Application, delay: float) -> None:
    """Again and again, since a stream can still open until uvicorn has stopped accepting requests."""
    application.is_stopping = True
    if not delay:
        application.begin_shutdown()
    asyncio.get_running_loop().call_later(delay or _REPEAT_SECONDS, _wind_down, application, 0)


@contextlib.asynccontextmanager
async def _also_serving(
    app: App, timeout: int, uds: str | None = None, sockets: list[socket.socket] | None = None
) -> AsyncIterator[None]:
    """For the other workers, or for metrics. Uvicorn's own `serve` would also take over the signals."""
    options = BoundedConfig(
        app, uds=uds, lifespan="off", log_config=None, timeout_graceful_shutdown=timeout, **_HTTP_OPTIONS
    )
    options.load()
    server = uvicorn.Server(options)
    server.lifespan = options.lifespan_class(options)
    await server.startup(sockets)
    try:
        yield
    finally:
        await server.shutdown()


def _stop_when_readable(file: int) -> None:
    def stop() -> None:
        loop.remove_reader(file)
        signal.raise_signal(signal.SIGTERM)

    loop = asyncio.get_running_loop()
    loop.add_reader(file, stop)


def _also_on_signal(number: int, callback: Callable[[], None]) -> None:
    loop, uvicorn_handler = asyncio.get_running_loop(), signal.getsignal(number)

    def handler(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(callback)
        if callable(uvicorn_handler):
            uvicorn_handler(number, frame)

    signal.signal(number, handler)
