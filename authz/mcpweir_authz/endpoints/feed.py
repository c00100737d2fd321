"""The revocation feed. Its format is in docs/architecture.md."""

import re
import time

from authlib.oauth2.rfc6749.errors import InvalidRequestError

from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.forms import Form
from mcpweir_core.asgi import NO_STORE, Headers, Receive, Response, Scope
from mcpweir_core.tokens.feed_format import FEED_JWT_TYPE, FEED_VERSION, LONG_POLL_SECONDS

PAGE_SIZE = 2000
_NUMBER = re.compile(r"[0-9]{1,18}")
_NONCE = re.compile(r"[A-Za-z0-9_-]{1,128}")


class FeedEndpoint:
    def __init__(self, trust: DatabaseTrust) -> None:
        self._trust = trust
        self._closing = False

    def release_waiters(self) -> None:
        """Long polls would otherwise hold up a shutdown."""
        self._closing = True
        self._trust.changed.notify()

    async def __call__(self, scope: Scope, _headers: Headers, _receive: Receive) -> Response:
        query = Form(scope["query_string"]).data
        cursor, wait, nonce = query.get("cursor", "0"), query.get("wait", "0"), query.get("nonce", "")
        if not (_NUMBER.fullmatch(cursor) and _NUMBER.fullmatch(wait) and _NONCE.fullmatch(nonce)):
            raise InvalidRequestError("Send a base64url 'nonce', and whole numbers as 'cursor' and 'wait'.")
        await self._trust.catch_up()
        if int(cursor) == self._trust.cursor and int(wait) and not self._closing:
            await self._trust.changed.wait(min(int(wait), LONG_POLL_SECONDS))
            await self._trust.catch_up()
        body = self._answer(int(cursor), nonce).encode()
        return Response(200, [(b"content-type", b"application/jwt"), NO_STORE], body)

    def _answer(self, after: int, nonce: str) -> str:
        trust = self._trust
        # A cursor from beyond our own means that the database was restored, so start over.
        entries = trust.entries_after(after if after <= trust.cursor else 0, PAGE_SIZE)
        complete = len(entries) < PAGE_SIZE
        answer = {
            "version": FEED_VERSION,
            "iss": trust.issuer,
            "iat": time.time(),
            "nonce": nonce,
            "after": after,
            "cursor": trust.cursor if complete else entries[-1].sequence,
            "complete": complete,
            "kids": list(trust.keys),
            "revocations": entries,
        }
        return trust.active["ES256"].sign(FEED_JWT_TYPE, answer)
