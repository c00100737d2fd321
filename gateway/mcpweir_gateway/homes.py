"""A server that keeps state in its process, its session or its folder is served by one replica alone."""

import logging
import socket
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, delete, select

from mcpweir_core.concurrency import SharedCalls
from mcpweir_core.errors import UnavailableError
from mcpweir_core.lasting_id import lasting_id
from mcpweir_core.storage.database import Database, upsert
from mcpweir_core.storage.schema import server_homes as homes
from mcpweir_core.wire.messages import INTERNAL_ERROR, RpcError

log = logging.getLogger(__name__)

LEASE_SECONDS = 15
_RENEW_SECONDS = 5


class ServerHome:
    """The first replica to get a request holds the server while requests keep coming, or else for good.

    A replica is known by a file in the server's folder, so a folder that is moved takes the server along.
    """

    def __init__(
        self,
        name: str,
        database: Database,
        folder: Path,
        *,
        is_lasting: bool,
        reset: Callable[[], Awaitable[None]],
    ) -> None:
        self._name = name
        self._database = database
        self._id_path = folder / "replica-id"
        self._is_lasting = is_lasting
        self._reset = reset
        self._renew_at = float("-inf")
        self._claims: SharedCalls[None] = SharedCalls()

    async def enter(self) -> None:
        """Raises unless this replica may serve the request."""
        if time.monotonic() >= self._renew_at:
            await self._claims.run("", self._claim)

    async def _claim(self) -> None:
        asked_at = time.monotonic()
        try:
            own_id = lasting_id(self._id_path)
        except OSError as error:
            log.error("Server %s needs a folder that can be written: %s", self._name, error)
            raise UnavailableError(str(error)) from None
        earlier, home = await self._database.write(self._take, own_id)
        if home.holder != own_id:
            raise self._misdirected(home)
        if earlier not in (None, own_id):
            await self._reset()  # what is still in memory here has missed the calls that went there
        self._renew_at = asked_at + _RENEW_SECONDS

    def _take(self, connection: Connection, own_id: str) -> tuple[str | None, Row[Any]]:
        now, is_its_row = time.time(), homes.c.server == self._name
        held_until = None if self._is_lasting else now + LEASE_SECONDS
        terms = {"holder": own_id, "host": socket.gethostname(), "held_until": held_until}
        is_free = (homes.c.holder == own_id) | (homes.c.held_until <= now)
        earlier = connection.scalar(select(homes.c.holder).where(is_its_row))
        connection.execute(
            upsert(connection, homes)
            .values(server=self._name, **terms)
            .on_conflict_do_update(index_elements=[homes.c.server], set_=terms, where=is_free)
        )
        return earlier, connection.execute(select(homes).where(is_its_row)).one()

    def _misdirected(self, home: Row[Any]) -> RpcError:
        way_out = (
            f"If its folder there is lost, run `mcpweir rehome {self._name}`"
            if home.held_until is None
            else f"It is free {LEASE_SECONDS} seconds after its last request there"
        )
        log.warning(
            "Server %s is on the replica at %s: route its requests there. %s", self._name, home.host, way_out
        )
        problem = (
            f"The server '{self._name}' is served by another replica, so this request has not run. "
            "The load balancer must send all its requests to that one."
        )
        return RpcError(INTERNAL_ERROR, problem, status=421)


def release(connection: Connection, server: str) -> str | None:
    """Return the host that held the server."""
    host: str | None = connection.scalar(delete(homes).filter_by(server=server).returning(homes.c.host))
    return host
