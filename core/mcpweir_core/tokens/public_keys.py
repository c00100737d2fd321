"""Other parties' public keys, read from a JWK Set (RFC 7517), and the JWTs that they sign."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import jwt

MAX_KEYS = 20
LEEWAY_SECONDS = 30
_END_OF_TIME = 10**11
_RSA_BITS = range(2048, 8192 + 1)
_MAX_RSA_EXPONENT = 2**32
_ALGORITHMS = {
    ("RSA", None): ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    ("EC", "P-256"): ("ES256",),
    ("EC", "P-384"): ("ES384",),
    ("EC", "P-521"): ("ES512",),
    ("OKP", "Ed25519"): ("EdDSA",),
}
ALGORITHMS = [algorithm for group in _ALGORITHMS.values() for algorithm in group]


class PublicKey(NamedTuple):
    kid: str | None
    by_algorithm: dict[str, jwt.PyJWK]  # fixed by the key, never by a token


class Unverified(NamedTuple):
    """Its header and claims can pick among known keys, but never bring one."""

    text: str
    header: dict[str, Any]
    claims: dict[str, Any]


def read_unverified(text: str) -> Unverified:
    try:
        decoded = jwt.decode_complete(text, options={"verify_signature": False})
    except (jwt.PyJWTError, RecursionError) as error:
        raise ValueError from error
    if "crit" in decoded["header"]:
        raise ValueError
    return Unverified(text, decoded["header"], decoded["payload"])


def fitting(keys: Iterable[PublicKey], kid: object) -> list[PublicKey]:
    return [key for key in keys if kid is None or key.kid in (kid, None)]


def verify(
    text: str,
    keys: Iterable[PublicKey],
    required: list[str],
    *,
    issuer: str | None = None,
    checks_iat: bool = True,
) -> dict[str, Any]:
    """Raises InvalidSignatureError if no key signed it, and another PyJWTError for its claims."""
    algorithm = str(jwt.get_unverified_header(text).get("alg"))
    for key in (each.by_algorithm[algorithm] for each in keys if algorithm in each.by_algorithm):
        try:
            claims = jwt.decode(
                text,
                key,
                algorithms=[algorithm],
                issuer=issuer,
                leeway=LEEWAY_SECONDS,
                options={"require": required, "verify_aud": False, "verify_iat": checks_iat},
            )
        except jwt.InvalidSignatureError:
            continue
        except (TypeError, ValueError, OverflowError) as error:
            raise jwt.InvalidTokenError from error
        # PyJWT takes a date that is written as a string.
        dates = [claims[name] for name in ("exp", "iat") if name in claims]
        if not all(type(date) in (int, float) and 0 <= date < _END_OF_TIME for date in dates):
            raise jwt.InvalidTokenError
        return claims
    raise jwt.InvalidSignatureError


def is_only_for(claims: Mapping[str, Any], audiences: Collection[str]) -> bool:
    named = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    return bool(named) and all(isinstance(audience, str) and audience in audiences for audience in named)


def parse_jwks(jwks: object, limit: int = MAX_KEYS) -> list[PublicKey]:
    entries = jwks.get("keys") if isinstance(jwks, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError("the JWK Set must be an object with a list of 'keys'")
    if len(entries) > limit:
        raise ValueError(f"the JWK Set exceeds the limit of {limit} keys")
    if any("d" in entry or "k" in entry for entry in entries):
        raise ValueError("the JWK Set holds a private or shared key, and must hold only public ones")
    keys = [key for key in map(_signing_key, entries) if key]
    if not keys:
        raise ValueError("the JWK Set has no signing key of type RSA (2048 bits or more), EC or Ed25519")
    return keys


def _signing_key(jwk: dict[str, Any]) -> PublicKey | None:
    try:
        algorithms = [
            name for name in _ALGORITHMS[jwk["kty"], jwk.get("crv")] if jwk.get("alg", name) == name
        ]
        by_algorithm = {name: jwt.PyJWK(jwk, name) for name in algorithms}
        key = by_algorithm[algorithms[0]].key
    except (jwt.PyJWTError, LookupError, TypeError, ValueError):
        return None  # section 5: keys that are not understood are ignored
    if jwk["kty"] == "RSA" and (key.key_size not in _RSA_BITS or key.public_numbers().e > _MAX_RSA_EXPONENT):
        return None
    return PublicKey(jwk.get("kid"), by_algorithm) if jwk.get("use", "sig") == "sig" else None
