"""private_key_jwt: a client proves itself with a signed, one-time JWT (RFC 7523)."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

import jwt

from mcpweir_authz.clients.directory import invalid_client
from mcpweir_authz.clients.public_keys import PublicKey
from mcpweir_core.durations import HOUR
from mcpweir_core.encoding import digest
from mcpweir_core.storage import counters
from mcpweir_core.storage.database import Database

ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
MAX_LIFETIME = HOUR
_LEEWAY_SECONDS = 30


class Assertion(NamedTuple):
    """Not yet verified. The header can pick among the client's keys, but never bring one."""

    text: str
    client_id: str
    kid: str | None


def read(text: str) -> Assertion:
    try:
        decoded = jwt.decode_complete(text, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError):
        raise invalid_client("The client_assertion is not a JWT that can be read.") from None
    subject = decoded["payload"].get("sub")
    if not isinstance(subject, str) or not subject.isascii() or "crit" in decoded["header"]:
        raise invalid_client("The client_assertion needs the client's id as 'sub', and no 'crit' header.")
    return Assertion(text, subject, decoded["header"].get("kid"))


async def verify_and_spend(
    assertion: Assertion, keys: list[PublicKey], audiences: Collection[str], database: Database
) -> None:
    claims = _signed_claims(assertion, keys)
    # Every audience must be us, or another server that was sent this assertion could use it here.
    named = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    if not named or not all(isinstance(audience, str) and audience in audiences for audience in named):
        raise invalid_client("The 'aud' of the client_assertion must be the issuer.")
    if (
        type(claims["exp"]) not in (int, float)
        or claims["exp"] > time.time() + MAX_LIFETIME + _LEEWAY_SECONDS
    ):
        raise invalid_client("The client_assertion must expire within 1 hour.")
    key = f"assertion:{digest(ascii((assertion.client_id, claims['jti'])))}"
    once = counters.Limit(1, claims["exp"] - time.time() + 2 * _LEEWAY_SECONDS)
    try:
        await database.write(counters.take, key, once)
    except counters.LimitReachedError:
        raise invalid_client("The client_assertion was used before.") from None


def _signed_claims(assertion: Assertion, keys: list[PublicKey]) -> dict[str, Any]:
    for candidate in keys:
        try:
            return jwt.decode(
                assertion.text,
                candidate.key,
                algorithms=candidate.algorithms,
                issuer=assertion.client_id,
                leeway=_LEEWAY_SECONDS,
                options={"require": ["iss", "aud", "exp", "jti"], "verify_aud": False},
            )
        except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
            continue
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError):
            raise invalid_client(
                "The client_assertion must be in date, with 'aud', 'exp', 'jti' and the client's id as 'iss'."
            ) from None
    raise invalid_client("The client_assertion is not signed by a key of the client.")
