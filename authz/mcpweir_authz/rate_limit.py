"""Per-address limits that are kept in memory, for work too cheap to count in the database."""

import asyncio
import ipaddress
import time
from weakref import WeakValueDictionary

from cachetools import LRUCache

from mcpweir_core.asgi import Scope
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.counters import Limit, LimitReachedError
from mcpweir_core.urls import ip_literal

MAX_WAITING_ADDRESSES = 200
_TRACKED_ADDRESSES = 50_000


def address_of(scope: Scope) -> str:
    """An IPv6 caller can hold a whole /48, so that is what gets counted."""
    host: str = scope["client"][0] if scope.get("client") else "unknown"
    address = ip_literal(host) if ":" in host else None
    if not isinstance(address, ipaddress.IPv6Address):
        return host
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 48), strict=False))


class Turns:
    """Each address has one place in a queue that all share, however many requests it sends."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def of(self, address: str) -> asyncio.Lock:
        if address not in self._locks and len(self._locks) >= MAX_WAITING_ADDRESSES:
            raise UnavailableError(f"Over {MAX_WAITING_ADDRESSES} addresses are waiting.")
        return self._locks.setdefault(address, asyncio.Lock())


class RateLimit:
    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._windows: LRUCache[str, tuple[int, float]] = LRUCache(_TRACKED_ADDRESSES)

    def take(self, address: str) -> None:
        now = time.monotonic()
        hits, ends_at = self._windows.get(address, (0, now))
        if ends_at <= now:
            hits, ends_at = 0, now + self._limit.seconds
        if hits >= self._limit.hits:
            raise LimitReachedError(ends_at - now)
        self._windows[address] = (hits + 1, ends_at)

    def give_back(self, address: str) -> None:
        if window := self._windows.get(address):
            self._windows[address] = (max(0, window[0] - 1), window[1])
