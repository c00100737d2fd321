"""Client authentication (OAuth 2.1 section 2.4), done before authlib because it may have to wait."""

from typing import NamedTuple

from authlib.oauth2.rfc6749.errors import InvalidClientError, InvalidRequestError
from authlib.oauth2.rfc6749.util import extract_basic_authorization

from mcpweir_authz.clients import assertions
from mcpweir_authz.clients.directory import ClientDirectory, UnusableDocumentError, invalid_client
from mcpweir_authz.oauth import Request
from mcpweir_authz.rate_limit import RateLimit
from mcpweir_authz.store import grants
from mcpweir_core.durations import MINUTE
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.counters import Limit
from mcpweir_core.storage.store import Store
from mcpweir_core.tokens.public_keys import Unverified

FAILURES_PER_ADDRESS = Limit(300, MINUTE)


class _Credentials(NamedTuple):
    method: str
    client_id: str
    secret: str | None = None
    assertion: Unverified | None = None


class ClientAuthenticator:
    def __init__(self, directory: ClientDirectory, store: Store, audiences: frozenset[str]) -> None:
        self._directory = directory
        self._database = store.database
        self._audit = store.audit
        self._audiences = audiences
        self._failures = RateLimit(FAILURES_PER_ADDRESS)

    async def authenticate(self, request: Request, authorization: bytes | None, address: str) -> None:
        """Set the request's client. Only failures are limited, so a neighbour cannot lock a client out."""
        try:
            method, client_id, secret, assertion = _credentials(request, authorization)
            client = await self._directory.find(client_id, address)
            if not client.check_endpoint_auth_method(method, "token"):
                raise invalid_client(f"The client must authenticate with {client.profile.auth_methods[0]}.")
            if secret is not None and not client.check_client_secret(secret):
                raise invalid_client("The client secret is wrong.")
            if assertion is not None:
                keys = await self._directory.keys_of(client, assertion.header.get("kid"), address)
                if client.origin != "operator" and not await self._holds_grant(client_id):
                    self._failures.take(address)  # it can get nothing, yet each assertion costs a write
                await assertions.verify_and_spend(assertion, keys, self._audiences, self._database)
        except InvalidClientError as error:
            if (
                isinstance(error, UnusableDocumentError)
                and error.passing
                and await self._holds_grant(error.client_id)
            ):
                # On invalid_client a client throws its tokens away, although they are still good.
                raise UnavailableError(error.description) from None
            self._audit.tally("client_auth.failed", address, error.description)
            self._failures.take(address)
            raise
        request.client, request.auth_method = client, method

    async def _holds_grant(self, client_id: str) -> bool:
        return await self._database.read(grants.exists, client_id=client_id)


def _credentials(request: Request, authorization: bytes | None) -> _Credentials:
    form = request.form
    basic_id, basic_secret = extract_basic_authorization(
        {"Authorization": (authorization or b"").decode("latin-1")}
    )
    if (bool(basic_secret) + ("client_secret" in form) + ("client_assertion" in form)) > 1:
        raise InvalidRequestError("Use one method of client authentication, not several.")
    if "client_assertion" in form:
        if form.get("client_assertion_type") != assertions.ASSERTION_TYPE:
            raise invalid_client(f"The 'client_assertion_type' must be {assertions.ASSERTION_TYPE}.")
        assertion = assertions.read(form["client_assertion"])
        found = _Credentials("private_key_jwt", assertion.claims["sub"], assertion=assertion)
    elif basic_secret:
        found = _Credentials("client_secret_basic", basic_id or "", basic_secret)
    else:
        secret = form.get("client_secret")
        method = "none" if secret is None else "client_secret_post"
        found = _Credentials(method, form.get("client_id") or basic_id or "", secret)
    if not found.client_id:
        raise invalid_client("The request names no client.")
    if form.get("client_id", found.client_id) != found.client_id:
        raise invalid_client("The 'client_id' is not the client that authenticates.")
    return found
