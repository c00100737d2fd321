"""Run the application under uvicorn, in one worker or several."""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from mcpweir.application import Application
from mcpweir.config import Config
from mcpweir.http_protocol import BoundedHeadProtocol
from mcpweir.sandboxing import sandbox_of
from mcpweir.state import open_state
from mcpweir_core.errors import OperatorError
from mcpweir_gateway.workers import Workers
from mcpweir_policies.in_force import InForce

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 5
_SHORT_PATH = 60
_YOUNG_OBJECTS_PER_COLLECTION = 200_000
_IDLE_CONNECTION_SECONDS = 75  # longer than proxies and clients keep theirs, so that they close first
_HTTP_OPTIONS: dict[str, Any] = {
    "interface": "asgi3",
    "http": BoundedHeadProtocol,
    "ws": "none",
    "access_log": False,  # query strings carry state and hints
    "server_header": False,
    "timeout_keep_alive": _IDLE_CONNECTION_SECONDS,
    "timeout_graceful_shutdown": _DRAIN_SECONDS,
}
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        f"mcpweir{part}": {"level": "INFO"} for part in ("", "_authz", "_core", "_gateway", "_policies")
    },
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
    host, port = config.listen
    options = uvicorn.Config(
        partial(_start_worker, config.path, workers, sockets),
        factory=True,
        lifespan="on",
        workers=workers,
        log_config=_LOGGING,
        proxy_headers=bool(config.settings.trusted_proxies),
        forwarded_allow_ips=config.settings.trusted_proxies,
        timeout_worker_healthcheck=30,
        **_HTTP_OPTIONS,
    )
    # Mistakes surface here, once and readably, rather than in each worker.
    InForce(config.policy_files)
    for name in config.behind_gateway:
        sandbox_of(config, name)
    with contextlib.closing(open_state(config)) as store:
        store.audit.record("server.started", workers=workers)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise OperatorError(f"Cannot listen on {host}:{port}: {error.strerror}. Change `listen`.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    log.info("Listening on %s:%d as %s", host, port, config.settings.issuer)
    if config.settings.issuer.startswith("https:") and not config.settings.trusted_proxies:
        log.warning("Set trusted_proxies, or all callers share the proxy's address and its sign-in limits")
    for server in config.fleet.servers.values():
        log.info("Server %s is at %s", server.name, server.resource)
    with listener:
        if workers > 1:
            Multiprocess(options, sockets=[listener]).run()
            return
        worker = uvicorn.Server(options)
        worker.run([listener])
        if not worker.started:
            raise OperatorError("The server did not start. The log above says why.")


def _start_worker(config_path: Path, count: int, sockets: Path) -> Application:
    workers = Workers(sockets, count, lambda path: _listening_at(path, application)) if count > 1 else None
    application: Application = Application(Config.load(config_path), workers)
    # With the defaults, a few hundred open requests make the collector walk every loaded module, often.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS_PER_COLLECTION)
    if supervisor := multiprocessing.parent_process():
        _stop_when_readable(supervisor.sentinel)  # or a killed supervisor would leave its port taken
    # Uvicorn tells an application of a shutdown only once every request has ended.
    for number in (signal.SIGINT, signal.SIGTERM):
        _also_on_signal(number, application.begin_shutdown)
    return application


@contextlib.asynccontextmanager
async def _listening_at(path: Path, application: Application) -> AsyncIterator[None]:
    """For the other workers. Uvicorn's own `serve` would also take over the signals."""
    options = uvicorn.Config(application, uds=str(path), lifespan="off", log_config=None, **_HTTP_OPTIONS)
    options.load()
    server = uvicorn.Server(options)
    server.lifespan = options.lifespan_class(options)
    await server.startup()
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
