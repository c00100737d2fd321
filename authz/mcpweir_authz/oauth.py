"""The adapter between authlib's synchronous server and our handlers."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from authlib.oauth2.base import OAuth2Error
from authlib.oauth2.rfc6749 import AuthorizationServer, OAuth2Request
from authlib.oauth2.rfc6749.responses import AuthorizationResponse
from authlib.oauth2.rfc9207 import IssuerParameter
from sqlalchemy import Connection

from mcpweir_authz.clients.client import Client
from mcpweir_authz.fleet import Fleet, Server
from mcpweir_authz.forms import Form
from mcpweir_authz.minting import Minter
from mcpweir_authz.providers.identity_provider import IdentityProvider
from mcpweir_authz.providers.workloads import Workload
from mcpweir_authz.settings import TokenSettings
from mcpweir_authz.store.users import User
from mcpweir_core.storage.store import Store
from mcpweir_core.tokens.access_tokens import AccessTokens
from mcpweir_core.tokens.dpop import Proof


@cache
def _blank_request(method: str, issuer: str) -> dict[str, Any]:
    """Authlib's constructor checks that the URL is secure, which is slow and need only be done once."""
    return vars(OAuth2Request(method, issuer))


class Request(OAuth2Request[Client, User]):
    payload: Form
    client: Client
    target: Server
    # Read before anything is checked, so a revocation that races with the checks ends the token.
    sequence: int
    connection: Connection
    auth_time: float
    proof: Proof | None = None

    def __init__(self, method: str, issuer: str, form: Form) -> None:
        vars(self).update(_blank_request(method, issuer))
        self.payload = form

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


class _Issuer(IssuerParameter):
    """RFC 9207: every authorization response says who sent it."""

    def __init__(self, issuer: str) -> None:
        self._issuer = issuer

    def get_issuer(self) -> str:
        return self._issuer


class OAuthServer(AuthorizationServer[Client, User, None]):
    """Clients are found and authenticated beforehand, and each grant stores what it issues."""

    def __init__(
        self,
        access_tokens: AccessTokens,
        fleet: Fleet,
        settings: TokenSettings,
        store: Store,
        minter: Minter,
        providers: Iterable[IdentityProvider],
        workloads: Mapping[str, list[Workload]],
    ) -> None:
        super().__init__()
        self.issuer = access_tokens.trust.issuer
        self.access_tokens = access_tokens
        self.providers = {provider.settings.issuer: provider for provider in providers}
        self.workloads = workloads
        self.fleet = fleet
        self.settings = settings
        self.store = store
        self.minter = minter
        self.register_extension(_Issuer(self.issuer))

    def query_client(self, client_id: str) -> None:
        return None

    def location_of(self, response: AuthorizationResponse) -> str:
        return dict(self.encode_authorization_response(response).headers)["Location"]

    def error_location(self, redirect_uri: str, error: OAuth2Error) -> str:
        return self.location_of(AuthorizationResponse(redirect_uri, error.get_body()))
