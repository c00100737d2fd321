"""Revocation (RFC 7009) and introspection (RFC 7662). A token's form tells its type, so hints are ignored."""

from typing import Any

from authlib.oauth2.rfc6749.errors import InvalidGrantError, InvalidRequestError

from mcpweir_authz.clients.client import Client
from mcpweir_authz.clients.directory import invalid_client
from mcpweir_authz.endpoints.client_requests import ClientRequests
from mcpweir_authz.grants import refresh_token
from mcpweir_authz.oauth import OAuthServer, Request
from mcpweir_authz.store import grants, revocations
from mcpweir_authz.store.grants import Grant
from mcpweir_core.asgi import Headers, Receive, Response, Scope, json_response
from mcpweir_core.tokens.access_tokens import MACHINE_PREFIX, InvalidTokenError, VerifiedToken
from mcpweir_core.tokens.bearer import BEARER, DPOP, key_of


class TokenStatus:
    def __init__(self, server: OAuthServer, requests: ClientRequests) -> None:
        self._server = server
        self._requests = requests
        self._tokens = server.access_tokens
        self._database = server.store.database

    async def revoke(self, scope: Scope, headers: Headers, receive: Receive) -> Response:
        request = await self._requests.read(scope, headers, receive)
        found = await self._find(request)
        if found is None:
            return json_response(200, {})  # section 2.2: an invalid token is no error
        if not (
            found.check_client(request.client) if isinstance(found, Grant) else _is_own(request.client, found)
        ):
            raise InvalidGrantError("The token was issued to another client.")
        if isinstance(found, Grant):
            await self._database.write(revocations.revoke, "grant", found.id)
            ended = {"user": found.user_id, "grant": found.id}
        else:
            ended = {"user": found.caller.id, "jti": found.caller.claims["jti"]}
            await self._database.write(revocations.revoke, "token", ended["jti"], found.expires_at)
        self._server.store.audit.note("token.revoked", client=request.client.id, **ended)
        return json_response(200, {})

    async def introspect(self, scope: Scope, headers: Headers, receive: Receive) -> Response:
        request = await self._requests.read(scope, headers, receive)
        if request.auth_method == "none":
            raise invalid_client("Introspection is for clients with a secret or a key.")
        found, client = await self._find(request), request.client
        details: dict[str, Any] = {}
        if isinstance(found, Grant):
            if found.check_client(client) and refresh_token.is_latest(found, request.form["token"]):
                details = {"iss": self._server.issuer, "sub": found.user_id, "client_id": found.client_id}
                details |= {"scope": found.scope, "exp": int(found.expires_at)}
        elif found and self._may_inspect(client, found):
            kind = DPOP if key_of(found.caller) else BEARER
            details = dict(found.caller.claims, username=found.caller.name, token_type=kind)
        return json_response(200, {"active": bool(details), **details})

    def _may_inspect(self, client: Client, token: VerifiedToken) -> bool:
        """Its own tokens, and those for a server that the operator added it for."""
        server = self._server.fleet.find(token.resource)
        return server is not None and (
            _is_own(client, token) or server.name in (client.profile.servers or ())
        )

    async def _find(self, request: Request) -> Grant | VerifiedToken | None:
        text = request.form.get("token")
        if text is None:
            raise InvalidRequestError("Missing 'token' in request.")
        if grant_id := refresh_token.grant_id_of(self._server.store, text):
            return await self._database.read(grants.find, grant_id)
        try:
            return await self._tokens.verify(text, None)
        except InvalidTokenError:
            return None


def _is_own(client: Client, token: VerifiedToken) -> bool:
    return token.caller.client_id == client.id or MACHINE_PREFIX + client.id in token.caller.actors
