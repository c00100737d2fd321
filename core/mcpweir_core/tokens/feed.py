"""Follow an issuer's signed revocation feed by long polling."""

import asyncio
import logging
import secrets
import time
from typing import Any

import aiohttp
import jwt

from mcpweir_core import strict_json
from mcpweir_core.concurrency import Signal, in_background
from mcpweir_core.http_client import new_session, read_limited
from mcpweir_core.tokens.feed_format import (
    FEED_JWT_TYPE,
    FEED_PATH,
    FEED_VERSION,
    JWKS_PATH,
    LONG_POLL_SECONDS,
)
from mcpweir_core.tokens.trust import Revocation, Trust

log = logging.getLogger(__name__)


_TIMEOUT = aiohttp.ClientTimeout(total=LONG_POLL_SECONDS + 3, connect=2)
_MAX_ANSWER_BYTES = 1024 * 1024
_RETRY_SECONDS = 0.25
_PAUSE_SECONDS = 0.05  # keeps a burst of revocations from becoming a burst of polls
_CATCH_UP_SECONDS = 1
_STALL_SECONDS = 0.75
_SETTLE_SECONDS = 0.25


class FeedError(Exception):
    pass


class FeedTrust(Trust):
    _beat_at = 0.0
    _settled_at = 0.0

    def is_current(self) -> bool:
        return self._beat() >= self._settled_at and not self.is_cut_off

    async def catch_up(self, sequence: int = 0) -> None:
        await asyncio.sleep(max(0, self._settled_at - time.monotonic()))
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while (self.is_cut_off or self.cursor < sequence) and (left := deadline - time.monotonic()) > 0:
            await self.changed.wait(left)

    def lose_touch(self) -> None:
        """Allow nothing until the next answer, which may come on another event loop."""
        self._confirmed_at = float("-inf")
        self._beat_at = time.monotonic()
        self.changed = Signal()

    def _beat(self) -> float:
        """After the event loop has stood still, news may be waiting unread. Give it a moment to arrive."""
        now = time.monotonic()
        if now - self._beat_at > _STALL_SECONDS:
            self._settled_at = now + _SETTLE_SECONDS
        self._beat_at = now
        return now

    async def _keep_beating(self) -> None:
        while True:
            self._beat()
            await asyncio.sleep(_STALL_SECONDS / 3)

    async def follow(self) -> None:
        failing = False
        async with new_session() as session, in_background(self._keep_beating()):
            while True:
                try:
                    complete = await self._poll(session, wait=not failing and not self.is_cut_off)
                except Exception as error:  # whatever went wrong, only another try can mend it
                    if not failing:
                        log.warning("Cannot follow the revocations of %s: %r", self.issuer, error)
                    failing = True
                    if self.is_cut_off:
                        self._alert_watchers()
                    await asyncio.sleep(_RETRY_SECONDS)
                else:
                    if failing:
                        log.warning("Following the revocations of %s again", self.issuer)
                    failing = False
                    await asyncio.sleep(_PAUSE_SECONDS if complete else 0)

    async def _poll(self, session: aiohttp.ClientSession, *, wait: bool) -> bool:
        """Return whether the answer reached the end of the feed."""
        asked_at = time.monotonic()
        nonce = secrets.token_urlsafe(16)
        query = {"cursor": str(self.cursor), "nonce": nonce, "wait": str(LONG_POLL_SECONDS if wait else 0)}
        text = await self._get(session, FEED_PATH, query)

        kid = jwt.get_unverified_header(text).get("kid", "")
        if kid not in self.keys:
            await self._load_keys(session)
        answer = self._verify(text, self.keys[kid])
        # Only an answer to this very question proves that nothing newer was withheld.
        if answer["nonce"] != nonce or answer["after"] != self.cursor:
            raise FeedError("the answer is not for this request")
        if set(answer["kids"]) != self.keys.keys():
            await self._load_keys(session)

        self._clock_lag = max(0.0, answer["iat"] - time.time())
        if answer["complete"]:
            self._confirmed_at = asked_at
        self._learn(answer["cursor"], [Revocation(*entry) for entry in answer["revocations"]])
        return bool(answer["complete"])

    def _verify(self, text: bytes, key: jwt.PyJWK) -> dict[str, Any]:
        decoded = jwt.decode_complete(
            text, key, algorithms=[key.algorithm_name], issuer=self.issuer, options={"verify_iat": False}
        )
        answer: dict[str, Any] = decoded["payload"]
        if decoded["header"].get("typ") != FEED_JWT_TYPE or answer.get("version") != FEED_VERSION:
            raise FeedError("the answer is not a feed of a known version")
        return answer

    async def _load_keys(self, session: aiohttp.ClientSession) -> None:
        published = strict_json.loads(await self._get(session, JWKS_PATH, {}))
        self.keys = {key["kid"]: jwt.PyJWK(key) for key in published["keys"] if key["kty"] in ("EC", "RSA")}

    async def _get(self, session: aiohttp.ClientSession, path: str, query: dict[str, str]) -> bytes:
        request = session.get(self.issuer + path, params=query, allow_redirects=False, timeout=_TIMEOUT)
        async with request as response:
            if response.status != 200:
                raise FeedError(f"{path} answered {response.status}")
            return await read_limited(response, _MAX_ANSWER_BYTES)
