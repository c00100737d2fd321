"""Verification of RFC 9068 access tokens."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import jwt
from cachetools import FIFOCache

from mcpweir_core.errors import UnavailableError
from mcpweir_core.tokens.trust import EVERYTHING, Trust, handle_of
from mcpweir_core.urls import canonical_resource

ACCESS_JWT_TYPE = "at+jwt"
MACHINE_PREFIX = "client:"
MAX_TOKEN_LENGTH = 16 * 1024
_CACHED_TOKENS = 10_000
_REQUIRED_CLAIMS = ["iss", "sub", "aud", "exp", "iat", "jti", "client_id", "scope", "groups", "seq"]


class InvalidTokenError(Exception):
    """The message is safe to show to whoever sent the token."""


@dataclass(frozen=True, slots=True)
class Caller:
    """Who a verified token speaks for."""

    id: str
    kind: Literal["person", "machine"]
    name: str
    groups: tuple[str, ...] = ()
    client_id: str = ""
    scopes: tuple[str, ...] = ()
    claims: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    actors: tuple[str, ...] = ()  # who it was handed to, the current holder first


class VerifiedToken(NamedTuple):
    caller: Caller
    resource: str  # in canonical form
    expires_at: int
    kid: str
    sequence: int
    handles: tuple[str, ...]


class AccessTokens:
    """A signature is checked once. Expiry, key and revocation are checked on every call."""

    def __init__(self, trust: Trust) -> None:
        self.trust = trust
        self._verified: FIFOCache[str, VerifiedToken] = FIFOCache(_CACHED_TOKENS)

    async def verify(self, text: str, resource: str | None) -> VerifiedToken:
        """`resource` is canonical. Only the issuer's own endpoints pass None, for any audience."""
        trust = self.trust
        if not trust.is_current():
            await trust.catch_up()
            if trust.is_cut_off:
                raise UnavailableError(f"There is no recent answer from {trust.issuer}.")
        token = self._verified.get(text)
        if token is None:
            token = self._verified[text] = await self._decode(text)
        if resource is not None and token.resource != resource:
            raise InvalidTokenError("The token is for another server.")
        if token.expires_at <= trust.now():
            raise InvalidTokenError("The token has expired.")
        if token.kid not in trust.keys or trust.is_revoked(token.handles, token.sequence):
            raise InvalidTokenError("The token has been revoked.")
        return token

    async def _decode(self, text: str) -> VerifiedToken:
        if len(text) > MAX_TOKEN_LENGTH:
            raise InvalidTokenError("The token exceeds the limit of 16 KiB.")
        try:
            header = jwt.get_unverified_header(text)
            # RFC 9068 section 4: an ID token or a feed answer is signed by the same keys.
            if header.get("typ") != ACCESS_JWT_TYPE or "crit" in header:
                raise InvalidTokenError("The token is not an access token.")
            kid = header.get("kid", "")
            key = self.trust.keys.get(kid) or await self._await_new_key(text, kid)
            claims = jwt.decode(
                text,
                key,
                algorithms=[key.algorithm_name],  # fixed by the key, whatever the header says
                issuer=self.trust.issuer,
                options={
                    "require": _REQUIRED_CLAIMS,
                    "verify_aud": False,
                    "verify_exp": False,
                    "verify_iat": False,
                },
            )
        except (jwt.PyJWTError, ValueError):
            raise InvalidTokenError("The token is not valid.") from None
        return _verified(claims, kid)

    async def _await_new_key(self, text: str, kid: str) -> jwt.PyJWK:
        """A token can arrive ahead of its key. Wait for the next news, but never fetch for a token's sake."""
        sequence = jwt.decode(text, options={"verify_signature": False}).get("seq")
        if isinstance(sequence, int) and sequence > self.trust.cursor:
            await self.trust.catch_up(sequence)
        if kid not in self.trust.keys:
            raise InvalidTokenError("The token is not signed by a current key.")
        return self.trust.keys[kid]


def _actors(claims: dict[str, Any]) -> Iterator[str]:
    """RFC 8693 section 4.1."""
    while claims := claims.get("act", {}):
        yield claims["sub"]


def _verified(claims: dict[str, Any], kid: str) -> VerifiedToken:
    subject, resource = claims["sub"], canonical_resource(claims["aud"])
    caller = Caller(
        id=subject,
        kind="machine" if subject.startswith(MACHINE_PREFIX) else "person",
        name=claims.get("preferred_username", subject),
        groups=tuple(claims["groups"]),
        client_id=claims["client_id"],
        scopes=tuple(claims["scope"].split()),
        claims=MappingProxyType(claims),
        actors=tuple(_actors(claims)),
    )
    handles = (
        handle_of("token", claims["jti"]),
        handle_of("grant", claims.get("grant_id", "")),
        handle_of("user", subject),
        handle_of("client", caller.client_id),
        handle_of("server", resource),
        handle_of("key", kid),
        EVERYTHING,
        *claims.get("ends_with", ()),
    )
    return VerifiedToken(caller, resource, claims["exp"], kid, claims["seq"], handles)
