"""JSON that clients host, cached, with the last good copy kept through an outage of its host."""

import logging
import math
import re
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from cachetools import LRUCache
from sqlalchemy import Connection, delete, select, update

from mcpweir_authz.clients.profile import MAX_METADATA_BYTES
from mcpweir_authz.rate_limit import RateLimit
from mcpweir_core import strict_json
from mcpweir_core.concurrency import SharedCalls
from mcpweir_core.durations import DAY, HOUR, MINUTE
from mcpweir_core.encoding import digest
from mcpweir_core.guarded_fetch import FetchError, GuardedFetcher
from mcpweir_core.storage.counters import Limit, LimitReachedError
from mcpweir_core.storage.database import Database, upsert
from mcpweir_core.storage.schema import client_documents as documents

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_FRESHNESS = 5 * MINUTE
MAX_FRESHNESS = HOUR
LAST_GOOD_LIFETIME = DAY
FETCHES_PER_ADDRESS = Limit(300, MINUTE)
_CACHED_DOCUMENTS = 1000
_RETRY_SECONDS = 30


class _Copy(NamedTuple, Generic[T]):
    value: T
    body: bytes
    fetched_at: float
    freshness: float
    retry_at: float = 0


class RemoteDocuments(Generic[T]):
    def __init__(
        self, kind: str, fetcher: GuardedFetcher, database: Database, parse: Callable[[object, str], T]
    ) -> None:
        self._kind = kind
        self._fetcher = fetcher
        self._database = database
        self._parse = parse
        self._copies: LRUCache[str, _Copy[T]] = LRUCache(_CACHED_DOCUMENTS)
        self._fetches: SharedCalls[T] = SharedCalls()
        self._limit = RateLimit(FETCHES_PER_ADDRESS)

    async def get(self, url: str, address: str, max_age: float = MAX_FRESHNESS) -> T:
        copy = self._copies.get(url)
        age = abs(time.time() - copy.fetched_at) if copy else math.inf
        is_usable = age < LAST_GOOD_LIFETIME
        if copy and is_usable and (age < min(copy.freshness, max_age) or time.monotonic() < copy.retry_at):
            return copy.value
        try:
            self._limit.take(address)
        except LimitReachedError:
            if copy and is_usable:
                return copy.value
            raise
        return await self._fetches.run(url, lambda: self._fetch(url))

    async def keep(self, url: str) -> None:
        """Store the copy for other workers and restarts. A stranger's request alone stores nothing."""
        if copy := self._copies.get(url):
            await self._database.write(_store, self._key(url), copy.body, copy.fetched_at)

    async def _fetch(self, url: str) -> T:
        stored = await self._database.read(_stored, self._key(url))
        started = time.monotonic()
        try:
            body, cache_control = await self._fetcher.get(url, MAX_METADATA_BYTES)
            copy = _Copy(self._read(body, url), body, time.time(), _freshness(cache_control))
        except FetchError as error:
            log.warning("Cannot use %r: %s", url, error.detail)
            if error.passing:
                return self._last_good(url, stored, error, time.monotonic() - started)
            self._copies.pop(url, None)  # withdrawn or broken by its owner, so no old copy may stand in
            if stored:
                await self._database.write(_forget, self._key(url))
            raise
        self._copies[url] = copy
        if stored:
            await self._database.write(_renew, self._key(url), body, copy.fetched_at)
        return copy.value

    def _last_good(self, url: str, stored: tuple[bytes, float] | None, error: FetchError, waited: float) -> T:
        copy = self._copies.get(url)
        if stored and not (copy and copy.fetched_at >= stored[1]):
            copy = _Copy(self._read(stored[0], url), *stored, freshness=0)
        if copy is None or time.time() - copy.fetched_at > LAST_GOOD_LIFETIME:
            raise error
        # A silent host must not make every request wait for it, while a quick refusal can be retried soon.
        self._copies[url] = copy._replace(retry_at=time.monotonic() + (_RETRY_SECONDS if waited > 1 else 0))
        return copy.value

    def _key(self, url: str) -> str:
        """With the kind, or naming a client's document as a jwks_uri would evict its copy."""
        return digest(f"{self._kind} {url}")

    def _read(self, body: bytes, url: str) -> T:
        try:
            document = strict_json.loads(body.removeprefix(b"\xef\xbb\xbf"))
        except ValueError:
            raise FetchError("it is not strict JSON") from None
        try:
            return self._parse(document, url)
        except ValueError as error:
            raise FetchError(str(error)) from None


def _freshness(cache_control: str) -> float:
    directives = cache_control.lower()
    if "no-store" in directives or "no-cache" in directives:
        return 0
    max_age = re.search(r'max-age="?([0-9]{1,10})', directives)
    return int(max_age[1]) if max_age else DEFAULT_FRESHNESS


def _stored(connection: Connection, key: str) -> tuple[bytes, float] | None:
    row = connection.execute(select(documents).where(documents.c.url_hash == key)).first()
    return (row.body, row.expires_at - LAST_GOOD_LIFETIME) if row else None


def _store(connection: Connection, key: str, body: bytes, fetched_at: float) -> None:
    row = {"url_hash": key, "body": body, "expires_at": fetched_at + LAST_GOOD_LIFETIME}
    connection.execute(upsert(connection, documents).values(row).on_conflict_do_nothing())


def _renew(connection: Connection, key: str, body: bytes, fetched_at: float) -> None:
    renewed = update(documents).where(documents.c.url_hash == key)
    connection.execute(renewed.values(body=body, expires_at=fetched_at + LAST_GOOD_LIFETIME))


def _forget(connection: Connection, key: str) -> None:
    connection.execute(delete(documents).where(documents.c.url_hash == key))
