"""The metadata and keys of an issuer that the operator named, and the requests that are made of it."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, TypeVar

import jwt
from yarl import URL

from mcpweir_core import strict_json
from mcpweir_core.asgi import BodyTooLargeError
from mcpweir_core.concurrency import SharedCalls, Tasks
from mcpweir_core.durations import DAY, MINUTE
from mcpweir_core.errors import UnavailableError
from mcpweir_core.tokens import public_keys
from mcpweir_core.tokens.public_keys import PublicKey, Unverified
from mcpweir_core.urls import parse_secure_url

log = logging.getLogger(__name__)

T = TypeVar("T")

TIMEOUT_SECONDS = 10
_MAX_ANSWER_BYTES = 1024 * 1024
_FRESH_SECONDS = 10 * MINUTE
_REFETCH_SECONDS = 5
_LAST_GOOD_SECONDS = DAY


class ProviderError(UnavailableError):
    """It gave no usable answer, which says nothing about the user. The message is for the log."""


class RejectedTokenError(Exception):
    """The message completes "The token ...", and is safe to show."""


async def ask(
    url: str, form: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, dict[str, Any]]:
    """The status, and the answer if it is a JSON object."""
    import aiohttp  # only now, since it takes 7 MB

    from mcpweir_core.http_client import new_session, read_limited

    try:
        parse_secure_url(url)
        async with (
            new_session() as session,
            session.request(
                "GET" if form is None else "POST",
                URL(url, encoded=True),
                data=form,
                headers={"Accept": "application/json", **(headers or {})},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            ) as response,
        ):
            body = await read_limited(response, _MAX_ANSWER_BYTES)
    except (aiohttp.ClientError, TimeoutError, BodyTooLargeError, ValueError) as error:
        # Only the kind of error, since some kinds show the request's headers.
        raise ProviderError(f"{url!r} gave no answer: {type(error).__name__}") from None
    try:
        answer = strict_json.loads(body)
    except ValueError:
        answer = None
    return response.status, answer if isinstance(answer, dict) else {}


class _Kept(Generic[T]):
    """Fetched at most every few seconds, however many ask. The last good copy outlasts an outage."""

    def __init__(self, fetch: Callable[[], Awaitable[T]]) -> None:
        self._fetch = fetch
        self._value: T | None = None
        self._problem = ""
        self._fetched_at = self._tried_at = -math.inf
        self._calls: SharedCalls[None] = SharedCalls()
        self._renewals = Tasks()

    async def get(self, max_age: float = _FRESH_SECONDS) -> T:
        now = time.monotonic()
        if now - self._fetched_at > max_age and now - self._tried_at > _REFETCH_SECONDS:
            if self._value is None or not max_age or now - self._fetched_at > _LAST_GOOD_SECONDS:
                await self._calls.run("", self._renew)
            else:  # a silent issuer must not hold up those for whom the copy will do
                self._tried_at = now
                self._renewals.start(self._calls.run("", self._renew))
        if self._value is None or now - self._fetched_at > _LAST_GOOD_SECONDS:
            raise ProviderError(self._problem)
        return self._value

    async def _renew(self) -> None:
        try:
            self._value, self._fetched_at = await self._fetch(), time.monotonic()
        except ProviderError as error:
            self._problem = str(error)
            log.warning("%s", error)
        self._tried_at = time.monotonic()


class RemoteIssuer:
    def __init__(
        self, issuer: str | None, endpoints: Mapping[str, str] = {}, jwks: Mapping[str, Any] | None = None
    ) -> None:
        """`endpoints` and `jwks` take the place of what would be discovered."""
        self.issuer = issuer
        self._endpoints = dict(endpoints)
        self._own_keys = public_keys.parse_jwks(jwks) if jwks else None
        self._metadata = _Kept(self._discover)
        self._keys = _Kept(self._fetch_keys)

    async def metadata(self) -> Mapping[str, Any]:
        return await self._metadata.get() | self._endpoints if self.issuer else self._endpoints

    async def endpoint(self, name: str) -> str:
        url = self._endpoints.get(name) or (await self.metadata()).get(name)
        try:
            parse_secure_url(url if isinstance(url, str) else "")
        except ValueError:
            raise ProviderError(f"{self.issuer} publishes no https {name}") from None
        return str(url)

    async def verify(self, token: Unverified, *required: str) -> dict[str, Any]:
        """Its signature, issuer and dates. The audience is the caller's to check."""
        kid = token.header.get("kid")
        keys = public_keys.fitting(self._own_keys or await self._keys.get(), kid)
        if not (keys or self._own_keys):
            keys = public_keys.fitting(await self._keys.get(max_age=0), kid)
        try:
            return public_keys.verify(token.text, keys, ["iss", "aud", "exp", *required], issuer=self.issuer)
        except jwt.InvalidSignatureError:
            raise RejectedTokenError("is not signed by a key of its issuer") from None
        except jwt.PyJWTError:
            raise RejectedTokenError(
                f"must be in date, with {', '.join(['iss', 'aud', 'exp', *required])}"
            ) from None

    async def _discover(self) -> dict[str, Any]:
        """OpenID Connect Discovery section 4, and then RFC 8414 section 3."""
        issuer = str(self.issuer)
        parts = parse_secure_url(issuer)
        for url in (
            f"{issuer.removesuffix('/')}/.well-known/openid-configuration",
            f"{parts.origin}/.well-known/oauth-authorization-server{parts.path.removesuffix('/')}",
        ):
            status, document = await ask(url)
            if status == 200 and document:
                if document.get("issuer") != issuer:
                    raise ProviderError(
                        f"{issuer} calls itself {document.get('issuer')!r}. Write it exactly so"
                    )
                return document
        raise ProviderError(f"{issuer} publishes no metadata (HTTP {status})")

    async def _fetch_keys(self) -> list[PublicKey]:
        status, document = await ask(await self.endpoint("jwks_uri"))
        try:
            return public_keys.parse_jwks(document if status == 200 else None, limit=100)
        except ValueError as error:
            raise ProviderError(
                f"The keys of {self.issuer} cannot be used (HTTP {status}): {error}"
            ) from None
