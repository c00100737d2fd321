"""A server's `account` in mcpweir.yaml."""

import json
from typing import Self

from pydantic import model_validator

from mcpweir_authz.providers.client_settings import OAuthClientSettings, SecureUrl
from mcpweir_core.encoding import digest


class AccountSettings(OAuthClientSettings):
    client_id: str
    issuer: SecureUrl | None = None
    authorization_endpoint: SecureUrl | None = None
    token_endpoint: SecureUrl | None = None
    revocation_endpoint: SecureUrl | None = None
    resource: str | None = None

    @model_validator(mode="after")
    def _has_endpoints(self) -> Self:
        if not (self.issuer or (self.authorization_endpoint and self.token_endpoint)):
            raise ValueError("needs `issuer:`, or else `authorization_endpoint:` and `token_endpoint:`")
        return self

    @property
    def endpoints(self) -> dict[str, str]:
        names = ("authorization_endpoint", "token_endpoint", "revocation_endpoint")
        return {name: url for name in names if (url := getattr(self, name))}

    @property
    def terms(self) -> str:
        """Tokens that were given under other terms must go neither to this provider nor to this server."""
        provider = self.issuer or self.token_endpoint
        return digest(json.dumps([provider, self.client_id, sorted(self.scopes or ()), self.resource]))
