"""What the two JWT bearer grants (RFC 7523 section 2.1) share. The JWT's `typ` tells them apart."""

import math
import time
from collections.abc import Collection
from typing import Any, ClassVar

from authlib.oauth2.rfc6749 import OAuth2Request
from authlib.oauth2.rfc6749.errors import InvalidGrantError

from mcpweir_authz.clients.profile import ASSERTION_GRANT
from mcpweir_authz.grants.base import ExtensionGrant
from mcpweir_authz.providers.remote_issuer import RejectedTokenError, RemoteIssuer
from mcpweir_core.durations import HOUR
from mcpweir_core.tokens import public_keys
from mcpweir_core.tokens.public_keys import Unverified

IDENTITY_ASSERTION_TYPE = "oauth-id-jag+jwt"


def _type_of(text: str) -> str:
    try:
        return (
            str(public_keys.read_unverified(text).header.get("typ", "")).lower().removeprefix("application/")
        )
    except ValueError:
        return ""


class JwtBearerGrant(ExtensionGrant):
    GRANT_TYPE = ASSERTION_GRANT
    IS_FOR_IDENTITY_ASSERTIONS: ClassVar[bool]
    MAX_LIFETIME: ClassVar[int]

    @classmethod
    def check_token_endpoint(cls, request: OAuth2Request[Any, Any]) -> bool:
        is_identity_assertion = _type_of(request.form.get("assertion", "")) == IDENTITY_ASSERTION_TYPE
        return (
            super().check_token_endpoint(request) and is_identity_assertion == cls.IS_FOR_IDENTITY_ASSERTIONS
        )

    def unverified(self) -> Unverified:
        try:
            return public_keys.read_unverified(self.parameter("assertion"))
        except ValueError:
            raise self.refusal("is not a JWT that can be read") from None

    async def verified(
        self, remote: RemoteIssuer, audiences: Collection[str], *required: str
    ) -> dict[str, Any]:
        try:
            claims = await remote.verify(self.unverified(), "sub", *required)
        except RejectedTokenError as error:
            raise self.refusal(str(error)) from None
        # Every audience must be us, or another server that was sent this assertion could use it here.
        if not public_keys.is_only_for(claims, audiences):
            raise self.refusal("must have this issuer as its only 'aud'")
        if (
            claims["exp"]
            > min(time.time(), claims.get("iat", math.inf)) + self.MAX_LIFETIME + public_keys.LEEWAY_SECONDS
        ):
            raise self.refusal(f"must last at most {self.MAX_LIFETIME // HOUR} h")
        return claims

    @property
    def our_names(self) -> tuple[str, ...]:
        issuer = self.server.issuer
        return issuer, f"{issuer}/", f"{issuer}/token"

    def refusal(self, problem: str) -> InvalidGrantError:
        return InvalidGrantError(f"The assertion {problem}.")
