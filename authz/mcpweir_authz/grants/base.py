"""What our grants share."""

import time
from typing import Any, ClassVar

from authlib.oauth2.rfc6749 import BaseGrant, JsonResponse, TokenEndpointMixin
from authlib.oauth2.rfc6749.errors import InvalidGrantError, InvalidRequestError, UnauthorizedClientError

from mcpweir_authz.clients.client import Client
from mcpweir_authz.fleet import HABITUAL_SCOPES, InvalidTargetError, Server, identity_scopes
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.oauth import OAuthServer, Request
from mcpweir_authz.store import grants, identities, users
from mcpweir_authz.store.grants import Grant
from mcpweir_authz.store.users import User
from mcpweir_core.errors import UnavailableError
from mcpweir_core.tokens.dpop import InvalidProofError


class ReplayError(InvalidGrantError):
    """Something spent came back. The endpoint ends the grant, once this transaction is undone."""

    def __init__(self, grant: Grant, what: str) -> None:
        super().__init__(f"The {what} was used before, so its grant has been ended. Sign in again.")
        self.grant = grant


class OurGrant(BaseGrant[Client, User]):
    USES_DATABASE: ClassVar[bool] = True
    NEEDS_CLIENT: ClassVar[bool] = True
    PREPARES: ClassVar[bool] = False
    request: Request
    server: OAuthServer

    def authenticate_token_endpoint_client(self) -> Client:
        return self.request.client

    def save_token(self, token: dict[str, Any]) -> None:
        """Access tokens are not stored, and a refresh token is stored as its predecessor is spent."""

    def key_for(self, server: Server) -> str | None:
        """The thumbprint that the new token is bound to (RFC 9449 section 5)."""
        request = self.request
        if request.proof:
            return request.proof.thumbprint
        if server.access.require_dpop or request.client.profile.requires_dpop:
            raise InvalidProofError(
                "Tokens for this server or client must be bound to a key. Send a DPoP proof."
            )
        return None


class ExtensionGrant(OurGrant, TokenEndpointMixin[Client, User]):
    """One that waits for something first, which authlib's synchronous grants cannot."""

    PREPARES = True
    request: Request
    server: OAuthServer

    async def prepare(self) -> None:
        raise NotImplementedError

    def issue(self) -> TokenResponse:
        raise NotImplementedError

    def validate_token_request(self) -> None:
        """`prepare` has."""

    def create_token_response(self) -> JsonResponse:
        return JsonResponse(self.issue())

    def parameter(self, name: str) -> str:
        if name not in self.request.form:
            raise InvalidRequestError(f"Missing '{name}' in request.")
        return self.request.form[name]

    def require_grant_type(self) -> None:
        if not self.request.client.check_grant_type(self.GRANT_TYPE):
            raise UnauthorizedClientError("The client may not use this 'grant_type'.")


class MachineAccess(OurGrant):
    def machine_scopes(self, scope: str | None) -> list[str]:
        """Also sets the request's target."""
        request, profile = self.request, self.request.client.profile
        server = request.target = self.server.fleet.select(request.payload.resources, profile.servers)
        permitted = server.permitted_scopes(profile.groups, profile.scopes)
        if permitted is None:
            raise InvalidTargetError("The client is in no group that may use this server.")
        # No person sees what a machine gets, so a mistyped scope must not turn into the defaults.
        names_none = HABITUAL_SCOPES.issuperset((scope or "").split())
        default = (profile.default_scopes or server.default_scopes) if names_none else ()
        return server.narrow(scope, permitted, default)


class PersonGrant(OurGrant):
    """A grant that a person made earlier. Their access is judged anew for each token."""

    def user_of(self, grant: Grant) -> User | None:
        user = users.find(self.request.connection, grant.user_id)
        if user and user.has_lapsed:
            if identities.can_be_rechecked(self.request.connection, user.id):
                # On invalid_grant a client throws its tokens away, although they may soon be good again.
                raise UnavailableError("The identity provider has not answered for a long time.")
            raise InvalidGrantError("The user has to sign in again.")
        return user

    def has_key_of(self, grant: Grant) -> bool:
        return grant.key_thumbprint in (None, self.request.proof and self.request.proof.thumbprint)

    def check_key(self, grant: Grant) -> None:
        if not self.has_key_of(grant):
            raise InvalidGrantError("The grant is bound to a key. Send a DPoP proof by that key.")

    @property
    def refresh_key(self) -> str | None:
        """A client that authenticates is held by its credential, and may change its DPoP key."""
        request = self.request
        return request.proof.thumbprint if request.proof and request.auth_method == "none" else None

    def first_tokens(self, user: User, grant: Grant) -> TokenResponse:
        """A refresh token, if one is added, makes the grant last longer."""
        request, token = self.request, self.mint(user, grant, None)
        if "openid" in grant.scope.split():
            token["id_token"] = self.server.minter.id_token(
                user, grant, request.client, token["access_token"]
            )
        grants.change(
            request.connection,
            grant,
            redeemed=True,
            client_authenticated=request.auth_method != "none",
            key_thumbprint=self.refresh_key,
            expires_at=time.time() + token["expires_in"],
        )
        return token

    def mint(self, user: User, grant: Grant, requested: str | None) -> TokenResponse:
        server, profile = self._server_of(grant), self.request.client.profile
        permitted = server.scopes_for(user, profile.scopes)
        if permitted is None or (profile.servers is not None and server.name not in profile.servers):
            raise InvalidGrantError("The user or the client may no longer use this server.")
        consented = grant.scope.split()
        scopes = server.narrow(requested, permitted.intersection(consented), consented)
        scopes = identity_scopes(grant.scope) + scopes
        return self.server.minter.for_person(
            user, grant, server, scopes, self.request.sequence, self.key_for(server)
        )

    def _server_of(self, grant: Grant) -> Server:
        server = self.server.fleet.find(grant.resource)
        if server is None:
            raise InvalidGrantError("The server of this grant is no longer registered.")
        resources = self.request.payload.resources
        if resources and self.server.fleet.select(resources, None) is not server:
            raise InvalidTargetError("The grant is for another server.")
        return server
