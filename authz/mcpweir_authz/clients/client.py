"""A client, as authlib sees it."""

import hmac
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from authlib.oauth2.rfc6749 import ClientMixin

from mcpweir_authz.clients import redirect_uris
from mcpweir_authz.clients.profile import SECRET_METHODS, Profile
from mcpweir_core.encoding import digest, new_secret
from mcpweir_core.tokens.public_keys import PublicKey, parse_jwks


def new_client_secret() -> tuple[str, str]:
    """The secret, to be shown once, and its hash."""
    secret = new_secret("mws_")
    return secret, digest(secret)


@dataclass(frozen=True)
class Client(ClientMixin):
    id: str
    origin: Literal["operator", "registration", "document"]
    profile: Profile
    secret_hash: str | None = field(default=None, repr=False)
    expires_at: float | None = None

    @cached_property
    def inline_keys(self) -> list[PublicKey]:
        return parse_jwks(self.profile.jwks)

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> str | None:
        uris = self.profile.redirect_uris
        return uris[0] if len(uris) == 1 else None

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return redirect_uris.matches(redirect_uri, self.profile.redirect_uris)

    def check_client_secret(self, client_secret: str) -> bool:
        return self.secret_hash is not None and hmac.compare_digest(digest(client_secret), self.secret_hash)

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        if method in SECRET_METHODS:  # clients often register one and use the other
            return self.secret_hash is not None
        return method in self.profile.auth_methods

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code" and self.check_grant_type("authorization_code")

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in self.profile.grant_types
