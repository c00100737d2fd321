"""The token endpoint (OAuth 2.1 section 3.2)."""

import asyncio
from typing import Any

from authlib.oauth2.base import OAuth2Error
from authlib.oauth2.rfc6749.errors import InvalidGrantError, InvalidRequestError, UnsupportedGrantTypeError
from sqlalchemy import Connection

from mcpweir_authz.clients.directory import ClientDirectory
from mcpweir_authz.endpoints.client_requests import ClientRequests
from mcpweir_authz.endpoints.discovery import GRANT_PATH
from mcpweir_authz.grants.base import ReplayError
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.oauth import OAuthServer
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.store import one_time, revocations
from mcpweir_core.asgi import Headers, Receive, Response, Scope, json_response
from mcpweir_core.tokens import dpop

_CREDENTIALS = frozenset({"client_secret", "client_assertion"})


class TokenEndpoint:
    def __init__(self, server: OAuthServer, requests: ClientRequests, directory: ClientDirectory) -> None:
        self._directory = directory
        self._server = server
        self._requests = requests
        self._database = server.store.database
        self._urls = [server.issuer + GRANT_PATH]

    async def __call__(self, scope: Scope, headers: Headers, receive: Receive) -> Response:
        request = await self._requests.read_unauthenticated(headers, receive)
        try:
            grant: Any = self._server.get_token_grant(request)
        except UnsupportedGrantTypeError:
            if request.payload.grant_type is None:
                raise InvalidRequestError("Missing 'grant_type' in request.") from None
            raise OAuth2Error("The 'grant_type' is not supported.", error="unsupported_grant_type") from None
        # RFC 7521 section 4.1: credentials that are not needed are still checked.
        if grant.NEEDS_CLIENT or b"authorization" in headers or not _CREDENTIALS.isdisjoint(request.form):
            await self._requests.authenticate(request, scope, headers)
        if b"dpop" in headers:
            request.proof = dpop.check(headers[b"dpop"].decode("latin-1"), "POST", self._urls)
        if grant.PREPARES:
            await self._prepare(grant, scope)
        if not (grant.USES_DATABASE or request.proof):
            return await _issue_in_steps(grant)
        try:
            response = await self._database.write(_issue_in_transaction, grant)
        except ReplayError as replay:
            await self._database.write(revocations.revoke, "grant", replay.grant.id)
            ended = replay.grant
            self._server.store.audit.note(
                "token.replayed", user=ended.user_id, client=ended.client_id, grant=ended.id
            )
            raise
        if request.authorization_code:
            await self._directory.keep_keys(request.client)
        return response

    async def _prepare(self, grant: Any, scope: Scope) -> None:
        try:
            await grant.prepare()
        except InvalidGrantError as error:
            self._server.store.audit.tally("grant.refused", address_of(scope), error.description)
            raise


async def _issue_in_steps(grant: Any) -> Response:
    """Yielding makes concurrent requests take each step together, while its code is in the CPU's caches."""
    grant.validate_token_request()
    await asyncio.sleep(0)
    tokens = grant.create_token_response().body
    await asyncio.sleep(0)
    return _logged_response(grant, tokens)


def _issue_in_transaction(connection: Connection, grant: Any) -> Response:
    """Authlib's own entry point would swallow an error, and so commit half a grant."""
    grant.request.connection = connection
    grant.validate_token_request()
    tokens = grant.create_token_response().body
    if grant.request.proof:
        one_time.spend_proof(connection, grant.request.proof)
    return _logged_response(grant, tokens)


def _logged_response(grant: Any, tokens: TokenResponse) -> Response:
    grant.server.store.audit.record("token.issued", **tokens.logged)
    return json_response(200, tokens)
