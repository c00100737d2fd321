"""A replica that starts while PostgreSQL is down waits for it, since a crash loop would recover later."""

import asyncio
import copy
import logging
import socket

import uvicorn

from mcpweir.config import Config
from mcpweir.state import master_key_of
from mcpweir_core import asgi
from mcpweir_core.concurrency import in_background
from mcpweir_core.storage.postgresql import is_down
from mcpweir_core.storage.store import Store

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_ALIVE = asgi.json_response(200, {"status": "ok"})


def wait_for_database(config: Config, options: uvicorn.Config, listener: socket.socket) -> None:
    """Meanwhile every request gets 503, but for `/healthz`."""
    url = config.database_url
    if url.drivername == "sqlite":
        return
    master_key_of(config, create=False)  # no wait would mend its absence
    if not is_down(url):
        return
    log.error("Answering 503 until PostgreSQL at %s accepts connections", url.host or "the address given")
    options = copy.copy(options)
    options.app, options.factory, options.lifespan = _refuse, False, "off"
    options.workers, options.timeout_lame_duck = 1, 0
    server = uvicorn.Server(options)

    async def stop_once_it_is_up() -> None:
        while await asyncio.to_thread(is_down, url):  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_SECONDS)
        server.should_exit = True

    async def stand_by() -> None:
        async with in_background(stop_once_it_is_up()):
            await server.serve([listener.dup()])

    asyncio.run(stand_by())


def warn_if_not_durable(store: Store) -> None:
    if not store.database.is_sqlite:
        with store.database.connection() as connection:
            if connection.exec_driver_sql("SHOW fsync").scalar() == "off":
                log.warning("PostgreSQL has fsync off, so a power cut can undo revocations")


async def _refuse(scope: asgi.Scope, _receive: asgi.Receive, send: asgi.Send) -> None:
    await (_ALIVE if scope["path"] == "/healthz" else asgi.UNAVAILABLE).send_to(send)
