"""Connections to PostgreSQL, which can restart, fail over or hang at any time."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc
from sqlalchemy.pool import ConnectionPoolEntry

from mcpweir_core.errors import UnavailableError

_OPTIONS = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
    "target_session_attrs": "read-write",  # a standby may not know of the latest revocation
    "application_name": "mcpweir",
}
_SESSION = """
SET default_transaction_isolation = 'read committed';
SET idle_in_transaction_session_timeout = '{idle}s';
SET lock_timeout = '{lock_wait}s';
SELECT set_config('synchronous_commit', CASE setting WHEN 'off' THEN 'on' ELSE setting END, false)
FROM current_setting('synchronous_commit') AS setting
"""
_SILENCE_SECONDS = 2
_TICK_SECONDS = 0.1
_COMMIT_SECONDS = 5
_SILENT = "The database does not answer."


class Postgresql:
    """The kernel of a frozen server still acknowledges packets, so no timeout of libpq's would end a wait.

    A thread that waits too long is freed by shutting its socket down. The server's `pulse` does that.
    """

    def __init__(self, url: URL, lock_wait: int) -> None:
        self._url = url
        self._lock_wait = lock_wait
        self._deadlines: dict[socket.socket, float] = {}  # of the connections in use
        self._is_silent = False
        self._prober = ThreadPoolExecutor(1, "database-pulse")
        self._probe: Future[Any] = Future()

    def engine(self, size: int, **options: Any) -> Engine:
        engine = create_engine(
            self._url,
            pool_size=size,
            pool_use_lifo=True,
            hide_parameters=True,
            connect_args=_options(self._url),
            **options,
        )
        event.listen(engine, "connect", self._configure)
        event.listen(engine, "checkout", self._begin_use)
        event.listen(engine, "checkin", self._end_use)
        event.listen(engine, "close", self._forget)
        return engine

    def check(self) -> None:
        if self._is_silent:
            raise UnavailableError(_SILENT)

    def expect_commit(self, connection: Connection) -> None:
        """A server that has lost its disk or its synchronous standby still answers reads."""
        self._deadlines[connection.info["socket"]] = time.monotonic() + _COMMIT_SECONDS

    async def pulse(self, ask: Callable[[], Any]) -> Any:
        """Run `ask` on a thread of its own. While it gets no answer, all work is refused at once."""
        self._cut(time.monotonic())
        if self._is_silent:
            if self._probe.done():
                self._probe = self._prober.submit(self._note_answer, ask)
            raise UnavailableError(_SILENT)
        self._probe = self._prober.submit(self._note_answer, ask)
        answer = asyncio.wrap_future(self._probe)
        try:
            # In ticks, so that a pause of this process is not taken for one of the database.
            for _ in range(round(_SILENCE_SECONDS / _TICK_SECONDS)):
                await asyncio.wait([answer], timeout=_TICK_SECONDS)
                if answer.done():
                    return answer.result()
        finally:
            answer.cancel()
        self._is_silent = True
        self._cut(float("inf"))
        raise UnavailableError(_SILENT)

    def close(self) -> None:
        if self._probe.running():
            with contextlib.suppress(TimeoutError):
                self._probe.exception(_SILENCE_SECONDS)
        if self._probe.running():
            self._cut(float("inf"))
        self._prober.shutdown()

    def _note_answer(self, ask: Callable[[], Any]) -> Any:
        value = ask()
        self._is_silent = False
        return value

    def _cut(self, due_by: float) -> None:
        for link, deadline in self._deadlines.copy().items():
            if deadline <= due_by:
                with contextlib.suppress(OSError):
                    link.shutdown(socket.SHUT_RDWR)

    def _configure(self, driver: Any, entry: ConnectionPoolEntry) -> None:
        # A copy of the descriptor, since libpq's own number may be closed and given out again at any time.
        entry.info["socket"] = socket.socket(fileno=socket.dup(driver.fileno()))
        entry.info["socket"].setblocking(False)
        # A frozen worker loses its locks sooner than a revocation gives up waiting for them.
        driver.execute(_SESSION.format(idle=self._lock_wait // 2, lock_wait=self._lock_wait))
        driver.commit()

    def _begin_use(self, _driver: Any, entry: ConnectionPoolEntry, _proxy: object) -> None:
        """An idle connection has nothing to read unless it was ended. Looking costs no round trip."""
        link: socket.socket = entry.info["socket"]
        try:
            link.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            self._deadlines[link] = time.monotonic() + self._lock_wait + _SILENCE_SECONDS
            return
        except OSError:
            pass
        raise exc.DisconnectionError  # the pool then makes a new one

    def _end_use(self, _driver: Any, entry: ConnectionPoolEntry) -> None:
        if link := entry.info.get("socket"):
            self._deadlines.pop(link, None)

    def _forget(self, driver: Any, entry: ConnectionPoolEntry) -> None:
        self._end_use(driver, entry)
        if link := entry.info.pop("socket", None):
            link.close()


def is_down(url: URL) -> bool:
    """A server that refuses a password or lacks the database is up, and waiting for it would not help."""
    from psycopg import conninfo, pq

    _, given = url.get_dialect()().create_connect_args(url)
    given.pop("context", None)
    status = pq.PGconn.ping(conninfo.make_conninfo(**{**given, **_options(url)}).encode())
    return status in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)


def is_deadlock(error: BaseException) -> bool:
    return getattr(getattr(error, "orig", None), "sqlstate", None) == "40P01"


def _options(url: URL) -> dict[str, Any]:
    return {name: value for name, value in _OPTIONS.items() if name not in url.query}
