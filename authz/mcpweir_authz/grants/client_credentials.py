"""The client credentials grant (OAuth 2.1 section 4.2), for machines that the operator added."""

from typing import Any

from authlib.oauth2.rfc6749 import ClientCredentialsGrant

from mcpweir_authz.clients.client import Client
from mcpweir_authz.grants.base import MachineAccess
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.oauth import OAuthServer, Request
from mcpweir_authz.store.users import User


class MachineGrant(MachineAccess, ClientCredentialsGrant[Client, User]):
    USES_DATABASE = False
    request: Request
    server: OAuthServer

    def validate_requested_scope(self) -> None:
        """Scopes are narrowed, not refused."""

    def resolve_scope(self, scope: str | None) -> str:
        return " ".join(self.machine_scopes(scope))

    def generate_token(self, *_: Any, scope: str | None = None, **__: Any) -> TokenResponse:
        request = self.request
        return self.server.minter.for_machine(
            request.client,
            request.target,
            (scope or "").split(),
            request.sequence,
            self.key_for(request.target),
        )
