"""Tokens in requests, and challenges in answers (RFC 6750, and RFC 9449 section 7)."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mcpweir_core.asgi import Headers, Response, error_response
from mcpweir_core.tokens import dpop, public_keys
from mcpweir_core.tokens.access_tokens import Caller, InvalidTokenError

BEARER, DPOP = "Bearer", "DPoP"

_SCHEMES = {b"bearer": BEARER, b"dpop": DPOP}


class Presented(NamedTuple):
    scheme: str
    token: str
    proof: str


def presented_in(headers: Headers) -> Presented | None:
    word, _, token = headers.get(b"authorization", b"").partition(b" ")
    scheme = _SCHEMES.get(word.lower())
    if scheme is None:
        return None
    return Presented(scheme, token.strip().decode("latin-1"), headers.get(b"dpop", b"").decode("latin-1"))


def key_of(caller: Caller) -> str | None:
    """The thumbprint of the key that the caller's token is bound to."""
    confirmation = caller.claims.get("cnf")
    return confirmation["jkt"] if confirmation else None


def check_possession(presented: Presented, caller: Caller, method: str, urls: Collection[str]) -> dpop.Proof:
    """For a token that is bound, is sent as if it were, or must be. The proof has yet to be spent."""
    thumbprint = key_of(caller)
    if thumbprint is None:
        raise InvalidTokenError("The token is not bound to a DPoP key.")
    if presented.scheme != DPOP:  # section 7.2
        raise InvalidTokenError("The token is bound to a key, so send it with the DPoP scheme and a proof.")
    proof = dpop.check(presented.proof, method, urls, presented.token)
    if proof.thumbprint != thumbprint:
        raise InvalidTokenError("The token is bound to another key than that of the DPoP proof.")
    return proof


def challenge(
    status: int, error: str | None, description: str, schemes: Sequence[str] = (BEARER,), **parameters: str
) -> Response:
    """Section 3.1: a request that sent no token is told no error code."""
    if error:
        parameters = {"error": error, "error_description": description, **parameters}
    values = []
    for scheme in schemes:
        own = {"algs": " ".join(public_keys.ALGORITHMS)} if scheme == DPOP else {}
        listed = ", ".join(f'{name}="{text}"' for name, text in (parameters | own).items() if text)
        values.append(f"{scheme} {listed}".rstrip())
    header = (b"www-authenticate", ", ".join(values).encode())
    return error_response(status, error or "unauthorized", description, [header])


def refusal_of(error: InvalidTokenError | dpop.InvalidProofError, scheme: str, **parameters: str) -> Response:
    code = "invalid_token" if isinstance(error, InvalidTokenError) else "invalid_dpop_proof"
    return challenge(401, code, str(error), [scheme], **parameters)
