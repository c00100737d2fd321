"""What our grants share."""

from typing import Any, ClassVar

from authlib.oauth2.rfc6749 import BaseGrant
from authlib.oauth2.rfc6749.errors import InvalidGrantError

from mcpweir_authz.clients.client import Client
from mcpweir_authz.fleet import InvalidTargetError, Server, identity_scopes
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.oauth import OAuthServer, Request
from mcpweir_authz.store import users
from mcpweir_authz.store.grants import Grant
from mcpweir_authz.store.users import User


class ReplayError(InvalidGrantError):
    """Something spent came back. The endpoint ends the grant, once this transaction is undone."""

    def __init__(self, grant: Grant, what: str) -> None:
        super().__init__(f"The {what} was used before, so its grant has been ended. Sign in again.")
        self.grant = grant


class OurGrant(BaseGrant[Client, User]):
    USES_DATABASE: ClassVar[bool] = True
    request: Request
    server: OAuthServer

    def authenticate_token_endpoint_client(self) -> Client:
        return self.request.client

    def save_token(self, token: dict[str, Any]) -> None:
        """Access tokens are not stored, and a refresh token is stored as its predecessor is spent."""


class PersonGrant(OurGrant):
    """A grant that a person made earlier. Their access is judged anew for each token."""

    def user_of(self, grant: Grant) -> User | None:
        return users.find(self.request.connection, grant.user_id)

    def mint(self, user: User, grant: Grant, requested: str | None) -> TokenResponse:
        server, profile = self._server_of(grant), self.request.client.profile
        permitted = server.permitted_scopes(user.groups, profile.scopes)
        if permitted is None or (profile.servers is not None and server.name not in profile.servers):
            raise InvalidGrantError("The user or the client may no longer use this server.")
        consented = grant.scope.split()
        scopes = server.narrow(requested, permitted.intersection(consented), consented)
        scopes = identity_scopes(grant.scope) + scopes
        return self.server.minter.for_person(user, grant, server, scopes, self.request.sequence)

    def _server_of(self, grant: Grant) -> Server:
        server = self.server.fleet.find(grant.resource)
        if server is None:
            raise InvalidGrantError("The server of this grant is no longer registered.")
        resources = self.request.payload.resources
        if resources and self.server.fleet.select(resources, None) is not server:
            raise InvalidTargetError("The grant is for another server.")
        return server
