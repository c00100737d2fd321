"""Proofs that a request comes from the holder of a key (DPoP, RFC 9449)."""

import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Collection
from functools import lru_cache
from typing import Any, NamedTuple

import jwt
from cachetools import TTLCache

from mcpweir_core.encoding import b64url, digest
from mcpweir_core.errors import UnavailableError
from mcpweir_core.tokens import public_keys
from mcpweir_core.urls import canonical_resource

WINDOW_SECONDS = 60
REMEMBERED_SECONDS = 3 * WINDOW_SECONDS  # both sides of the window, and as much again for clocks
MAX_PROOF_LENGTH = 8 * 1024
_REMEMBERED_PROOFS = 500_000
_THUMBPRINT_MEMBERS = {"EC": ("crv", "kty", "x", "y"), "RSA": ("e", "kty", "n"), "OKP": ("crv", "kty", "x")}


class InvalidProofError(Exception):
    """The message is safe to show to whoever sent the proof."""


class Proof(NamedTuple):
    thumbprint: str
    id: str


Spend = Callable[[Proof], Awaitable[None]]  # raises `replayed()` the second time


def replayed() -> InvalidProofError:
    return InvalidProofError("The DPoP proof was used before.")


def check(text: str, method: str, urls: Collection[str], access_token: str | None = None) -> Proof:
    """Section 4.3. `urls` are the canonical spellings of this request's URL, without its query."""
    if len(text) > MAX_PROOF_LENGTH:
        raise InvalidProofError("The DPoP proof exceeds the limit of 8 KiB.")
    try:
        header = public_keys.read_unverified(text).header
        if header.get("typ") != "dpop+jwt":
            raise ValueError
        key, thumbprint = _key(json.dumps(header.get("jwk")))
        claims = public_keys.verify(text, [key], ["jti", "htm", "htu", "iat"], checks_iat=False)
    except (jwt.PyJWTError, ValueError):
        raise InvalidProofError(
            "Send one DPoP proof of type dpop+jwt, signed by its own public jwk, with jti, htm, htu and iat."
        ) from None
    if claims["htm"] != method or _without_query(claims["htu"]) not in urls:
        raise InvalidProofError("The DPoP proof is for another method or URL.")
    if abs(time.time() - claims["iat"]) > WINDOW_SECONDS:
        raise InvalidProofError(f"The DPoP proof must be made within {WINDOW_SECONDS} seconds of now.")
    if access_token is not None and claims.get("ath") != _hash(access_token):
        raise InvalidProofError("The DPoP proof is for another access token.")
    return Proof(thumbprint, digest(ascii((thumbprint, claims["jti"]))))


class SpentProofs:
    """Section 11.1, for a verifier that has no database: each process remembers what it has seen."""

    def __init__(self) -> None:
        self._seen: TTLCache[str, bool] = TTLCache(_REMEMBERED_PROOFS, REMEMBERED_SECONDS)

    async def __call__(self, proof: Proof) -> None:
        if proof.id in self._seen:
            raise replayed()
        if len(self._seen) >= _REMEMBERED_PROOFS:  # making room would let a proof be used again
            raise UnavailableError("Too many DPoP proofs have come at once.")
        self._seen[proof.id] = True


@lru_cache(1000)
def _key(jwk_text: str) -> tuple[public_keys.PublicKey, str]:
    jwk = json.loads(jwk_text)
    (key,) = public_keys.parse_jwks({"keys": [jwk]})
    # RFC 7638 section 3.
    members = {name: jwk[name] for name in _THUMBPRINT_MEMBERS[jwk["kty"]]}
    return key, _hash(json.dumps(members, separators=(",", ":")))


def _hash(text: str) -> str:
    return b64url(hashlib.sha256(text.encode()).digest())


def _without_query(url: Any) -> str | None:
    try:
        return canonical_resource(url.partition("#")[0].partition("?")[0]) if isinstance(url, str) else None
    except ValueError:
        return None
