"""Read and authenticate a client's POST. The token, revocation and introspection endpoints start here."""

from collections.abc import Awaitable

from mcpweir_authz.clients.authentication import ClientAuthenticator
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.forms import read_form
from mcpweir_authz.oauth import Request
from mcpweir_authz.rate_limit import address_of
from mcpweir_core.asgi import Headers, Receive, Scope


class ClientRequests:
    def __init__(self, trust: DatabaseTrust, authenticator: ClientAuthenticator) -> None:
        self._trust = trust
        self._authenticator = authenticator

    async def read(self, scope: Scope, headers: Headers, receive: Receive) -> Request:
        request = await self.read_unauthenticated(headers, receive)
        await self.authenticate(request, scope, headers)
        return request

    async def read_unauthenticated(self, headers: Headers, receive: Receive) -> Request:
        request = Request("POST", self._trust.issuer, await read_form(headers, receive))
        # A token issued after a revocation must not carry an earlier sequence, on any worker.
        await self._trust.catch_up()
        request.sequence = self._trust.cursor
        return request

    def authenticate(self, request: Request, scope: Scope, headers: Headers) -> Awaitable[None]:
        return self._authenticator.authenticate(request, headers.get(b"authorization"), address_of(scope))
