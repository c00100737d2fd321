"""The client credentials grant (OAuth 2.1 section 4.2), for machines that the operator added."""

from typing import Any

from authlib.oauth2.rfc6749 import ClientCredentialsGrant

from mcpweir_authz.clients.client import Client
from mcpweir_authz.fleet import HABITUAL_SCOPES, InvalidTargetError
from mcpweir_authz.grants.base import OurGrant
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.oauth import OAuthServer, Request
from mcpweir_authz.store.users import User


class MachineGrant(OurGrant, ClientCredentialsGrant[Client, User]):
    USES_DATABASE = False
    request: Request
    server: OAuthServer

    def validate_requested_scope(self) -> None:
        """Scopes are narrowed, not refused."""

    def resolve_scope(self, scope: str | None) -> str:
        request, profile = self.request, self.request.client.profile
        server = request.target = self.server.fleet.select(request.payload.resources, profile.servers)
        permitted = server.permitted_scopes(profile.groups, profile.scopes)
        if permitted is None:
            raise InvalidTargetError("The client is in no group that may use this server.")
        # No person sees what a machine gets, so a mistyped scope must not turn into the defaults.
        names_none = HABITUAL_SCOPES.issuperset((scope or "").split())
        default = (profile.default_scopes or server.default_scopes) if names_none else ()
        return " ".join(server.narrow(scope, permitted, default))

    def generate_token(self, *_: Any, scope: str | None = None, **__: Any) -> TokenResponse:
        request = self.request
        return self.server.minter.for_machine(
            request.client, request.target, (scope or "").split(), request.sequence
        )
