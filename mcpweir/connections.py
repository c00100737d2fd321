"""The connections of one worker: none waits long for its client, and no address crowds out another."""

import asyncio
import contextlib
import resource
from typing import Protocol

PATIENCE_SECONDS = 20  # for a request to arrive, and for an answer to be read on
SLOWEST_BYTES_A_SECOND = 1024
MAX_CONNECTIONS = 10_000
MAX_STALLED_BYTES = 256 * 1024 * 1024
_SWEEP_SECONDS = 1.0
_OTHER_FILES = 128
_WANTED_FILES = 65_536


class Watched(Protocol):
    address: str
    received: int

    @property
    def is_serving(self) -> bool:
        """Whether a whole request has come, and its answer is not finished."""

    @property
    def awaited(self) -> object:
        """Stands for the request that the client has yet to finish, or is None."""

    @property
    def unsent(self) -> tuple[int, int]:
        """The bytes that wait for the client to read, and how often it has caught up."""

    def abort(self) -> None: ...


class _Watch:
    """Counts sweeps and not time, so that a client is not blamed for a pause of the worker."""

    awaited: object = None
    received = sweeps_awaited = sweeps_stalled = 0
    unsent = (0, 0)

    def is_overdue(self, connection: Watched) -> bool:
        awaited, unsent = connection.awaited, connection.unsent
        if awaited is None or awaited is not self.awaited:
            self.awaited, self.received, self.sweeps_awaited = awaited, connection.received, 0
        else:
            self.sweeps_awaited += 1
        self.sweeps_stalled = self.sweeps_stalled + 1 if unsent[0] and unsent == self.unsent else 0
        self.unsent = unsent
        earned = (connection.received - self.received) // SLOWEST_BYTES_A_SECOND
        return max(self.sweeps_awaited - earned, self.sweeps_stalled) >= PATIENCE_SECONDS


class Connections:
    """One timer watches them all, so a request pays nothing for it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._watches: dict[Watched, _Watch] = {}
        self._by_address: dict[str, dict[Watched, None]] = {}  # oldest first
        self._is_sweeping = False

    def add(self, connection: Watched) -> None:
        self._watches[connection] = _Watch()
        self._by_address.setdefault(connection.address, {})[connection] = None
        if len(self._watches) > self._limit:
            most = max(self._by_address.values(), key=len)
            self._end(next((each for each in most if not each.is_serving), next(reversed(most))))
        if not self._is_sweeping:
            self._sweep()

    def remove(self, connection: Watched) -> None:
        if self._watches.pop(connection, None):
            del self._by_address[connection.address][connection]
            if not self._by_address[connection.address]:
                del self._by_address[connection.address]

    def _end(self, connection: Watched) -> None:
        self.remove(connection)
        connection.abort()

    def _sweep(self) -> None:
        self._is_sweeping = bool(self._watches)
        if self._is_sweeping:
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)
        stalled_bytes = 0
        for connection, watch in list(self._watches.items()):
            is_overdue = watch.is_overdue(connection)
            stalled_bytes += watch.unsent[0] if watch.sweeps_stalled else 0
            if is_overdue or (watch.sweeps_stalled and stalled_bytes > MAX_STALLED_BYTES):
                self._end(connection)


def make_room() -> int:
    """Lift the soft limit on open files, often 1,024, and return how many connections fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
    soft = wanted if soft == resource.RLIM_INFINITY else soft
    if soft < wanted:
        with contextlib.suppress(ValueError, OSError):  # macOS may allow fewer than it says
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    # Each may have another to its server.
    return min(MAX_CONNECTIONS, max(soft - _OTHER_FILES, _OTHER_FILES) // 2)
