"""private_key_jwt: a client proves itself with a signed, one-time JWT (RFC 7523)."""

import time
from collections.abc import Collection

import jwt

from mcpweir_authz.clients.directory import invalid_client
from mcpweir_authz.store import one_time
from mcpweir_core.durations import HOUR
from mcpweir_core.storage.database import Database
from mcpweir_core.tokens import public_keys
from mcpweir_core.tokens.public_keys import LEEWAY_SECONDS, PublicKey, Unverified

ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
MAX_LIFETIME = HOUR


def read(text: str) -> Unverified:
    try:
        assertion = public_keys.read_unverified(text)
    except ValueError:
        raise invalid_client("The client_assertion must be a JWT with no 'crit' header.") from None
    subject = assertion.claims.get("sub")
    if not isinstance(subject, str) or not subject.isascii():
        raise invalid_client("The client_assertion needs the client's id as 'sub'.")
    return assertion


async def verify_and_spend(
    assertion: Unverified, keys: list[PublicKey], audiences: Collection[str], database: Database
) -> None:
    client_id = assertion.claims["sub"]
    try:
        claims = public_keys.verify(assertion.text, keys, ["iss", "aud", "exp", "jti"], issuer=client_id)
    except jwt.InvalidSignatureError:
        raise invalid_client("The client_assertion is not signed by a key of the client.") from None
    except jwt.PyJWTError:
        raise invalid_client(
            "The client_assertion must be in date, with 'aud', 'exp', 'jti' and the client's id as 'iss'."
        ) from None
    # Every audience must be us, or another server that was sent this assertion could use it here.
    if not public_keys.is_only_for(claims, audiences):
        raise invalid_client("The 'aud' of the client_assertion must be the issuer.")
    if claims["exp"] > time.time() + MAX_LIFETIME + LEEWAY_SECONDS:
        raise invalid_client("The client_assertion must expire within 1 hour.")
    lasts = claims["exp"] - time.time() + 2 * LEEWAY_SECONDS
    if not await database.write(one_time.is_first_use, "assertion", (client_id, claims["jti"]), lasts):
        raise invalid_client("The client_assertion was used before.")
