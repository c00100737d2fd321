"""A client's public keys, read from a JWK Set (RFC 7517)."""

from typing import Any, NamedTuple

import jwt

MAX_KEYS = 20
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
    key: Any
    algorithms: tuple[str, ...]  # fixed by the key, never by a token


def parse_jwks(jwks: object) -> list[PublicKey]:
    entries = jwks.get("keys") if isinstance(jwks, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError("the JWK Set must be an object with a list of 'keys'")
    if len(entries) > MAX_KEYS:
        raise ValueError(f"the JWK Set exceeds the limit of {MAX_KEYS} keys")
    if any("d" in entry or "k" in entry for entry in entries):
        raise ValueError("the JWK Set holds a private or shared key, and must hold only public ones")
    keys = [key for key in map(_signing_key, entries) if key]
    if not keys:
        raise ValueError("the JWK Set has no signing key of type RSA (2048 bits or more), EC or Ed25519")
    return keys


def _signing_key(jwk: dict[str, Any]) -> PublicKey | None:
    try:
        fitting = _ALGORITHMS[jwk["kty"], jwk.get("crv")]
        algorithms = tuple(name for name in fitting if jwk.get("alg", name) == name)
        key = jwt.PyJWK(jwk, algorithms[0]).key
    except (jwt.PyJWTError, LookupError, TypeError, ValueError):
        return None  # section 5: keys that are not understood are ignored
    if jwk["kty"] == "RSA" and (key.key_size not in _RSA_BITS or key.public_numbers().e > _MAX_RSA_EXPONENT):
        return None
    return PublicKey(jwk.get("kid"), key, algorithms) if jwk.get("use", "sig") == "sig" else None
