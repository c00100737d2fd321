"""Send a browser to another authorization server, and take back only that browser (CVE-2026-27124)."""

import time
from typing import NamedTuple

from fastapi import Request
from sqlalchemy import Connection, delete, insert, select

from mcpweir_authz.forms import Form
from mcpweir_authz.pages.browser import Cookie, expired_form
from mcpweir_authz.pages.rendering import PageError
from mcpweir_authz.providers.oauth_client import OAuthClient, Tokens
from mcpweir_authz.rate_limit import RateLimit, address_of
from mcpweir_core.durations import MINUTE
from mcpweir_core.encoding import new_secret
from mcpweir_core.storage.counters import Limit
from mcpweir_core.storage.database import tidy
from mcpweir_core.storage.schema import departures
from mcpweir_core.storage.store import Store

LIFETIME = 15 * MINUTE
PER_ADDRESS = Limit(300, MINUTE)
# Each costs a request to the provider, under our own credentials and so from our quota.
FAILURES_PER_ADDRESS = Limit(20, MINUTE)
MAX_WAITING = 10_000
_MAX_PATH_LENGTH = 8 * 1024


class Return(NamedTuple):
    tokens: Tokens
    nonce: str
    next_path: str
    fresh_since: float | None  # if the person had to sign in anew


class Departures:
    """Each provider has a return path of its own, so that none can pass off another's answer."""

    def __init__(self, issuer: str, store: Store, cookie: Cookie) -> None:
        self._issuer = issuer
        self._store = store
        self._cookie = cookie
        self._limit = RateLimit(PER_ADDRESS)
        self._failures = RateLimit(FAILURES_PER_ADDRESS)

    async def leave(
        self,
        request: Request,
        client: OAuthClient,
        return_path: str,
        scopes: list[str],
        next_path: str = "/",
        prompt: str | None = None,
        *,
        is_fresh: bool = False,
    ) -> str:
        """The URL to send the browser to."""
        self._limit.take(address_of(request.scope))
        if len(next_path) > _MAX_PATH_LENGTH:
            raise PageError(413, "This request cannot go ahead", "It exceeds the limit of 8 KiB.")
        state = new_secret("")
        key = self._key(request, return_path, state)
        more = {"nonce": self._store.mac("nonce", key)} if "openid" in scopes else {}
        more |= {"prompt": prompt} if prompt else {}
        more |= {"max_age": str(LIFETIME)} if is_fresh else {}  # so that it has to say when they signed in
        url = await client.authorization_url(
            self._issuer + return_path, state, self._verifier(key), scopes, **more
        )
        row = {
            "key": key,
            "next_path": next_path,
            "is_fresh": is_fresh,
            "expires_at": time.time() + LIFETIME,
        }
        await self._store.database.write(_add, row)
        return url

    async def take_back(self, request: Request, client: OAuthClient) -> Return:
        answer, path = Form(request.scope["query_string"]).data, request.scope["path"]
        key = self._key(request, path, answer.get("state", ""))

        def spend(connection: Connection) -> tuple[str, float | None]:
            waiting = delete(departures).where(departures.c.key == key, departures.c.expires_at > time.time())
            row = connection.execute(waiting.returning(departures)).first()
            if row is None:
                raise expired_form()
            return row.next_path, row.expires_at - LIFETIME if row.is_fresh else None

        self._failures.take(address := address_of(request.scope))
        next_path, fresh_since = await self._store.database.write(spend)
        tokens = await client.redeem(answer, self._issuer + path, self._verifier(key))
        self._failures.give_back(address)
        return Return(tokens, self._store.mac("nonce", key), next_path, fresh_since)

    def _key(self, request: Request, return_path: str, state: str) -> str:
        return self._store.mac("departure", self._cookie.read(request), return_path, state)

    def _verifier(self, key: str) -> str:
        return self._store.mac("code verifier", key)


def _add(connection: Connection, row: dict[str, object]) -> None:
    """The oldest make room, so a flood neither fills the disk nor shuts the door."""
    connection.execute(insert(departures).values(row))
    surplus = select(departures.c.key).order_by(departures.c.expires_at.desc()).offset(MAX_WAITING)
    tidy(connection, departures, departures.c.key.in_(surplus.correlate(None)))
