"""The authorization code grant (OAuth 2.1 section 4.1), always with PKCE S256 (RFC 7636)."""

import re
import time
from typing import Any

from authlib.oauth2.rfc6749 import AuthorizationCodeGrant, OAuth2Request
from authlib.oauth2.rfc6749.errors import InvalidGrantError, InvalidRequestError
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oidc.core.errors import RequestNotSupportedError, RequestURINotSupportedError

from mcpweir_authz.clients.client import Client
from mcpweir_authz.grants import refresh_token
from mcpweir_authz.grants.base import PersonGrant, ReplayError
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.oauth import OAuthServer, Request
from mcpweir_authz.store import clients, grants
from mcpweir_authz.store.grants import Grant
from mcpweir_authz.store.users import User
from mcpweir_core.encoding import digest, new_id, new_secret

CODE_LIFETIME = 60
_MAX_NONCE_LENGTH = 1024
_SHA256 = re.compile(r"[A-Za-z0-9_-]{43}")


class AlwaysS256(CodeChallenge):
    """A missing method means `plain`, which is refused like any other."""

    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]  # noqa: RUF012

    def is_code_challenge_required(self, request: OAuth2Request[Any, Any]) -> bool:
        return True


class CodeGrant(PersonGrant, AuthorizationCodeGrant[Client, User, Grant]):
    request: Request
    server: OAuthServer

    def query_authorization_client(self) -> Client:
        return self.request.client

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        request, form = self.request, self.request.form
        if "request" in form:
            raise RequestNotSupportedError("Request objects are not supported.")
        if "request_uri" in form:
            raise RequestURINotSupportedError("Request objects are not supported.")
        if form.get("response_mode", "query") != "query":
            raise InvalidRequestError("The only 'response_mode' is query.")
        if not _SHA256.fullmatch(form.get("code_challenge", "")):
            raise InvalidRequestError("PKCE is required: send an S256 'code_challenge'.")
        if not _SHA256.fullmatch(form.get("dpop_jkt", form["code_challenge"])):
            raise InvalidRequestError("The 'dpop_jkt' must be a SHA-256 thumbprint.")
        if len(form.get("nonce", "")) > _MAX_NONCE_LENGTH:
            raise InvalidRequestError(f"The 'nonce' exceeds the limit of {_MAX_NONCE_LENGTH} characters.")
        request.target = self.server.fleet.select(request.payload.resources, request.client.profile.servers)

    def generate_authorization_code(self) -> str:
        return new_secret("mwc_")

    def save_authorization_code(self, code: str, _request: object) -> None:
        request, now = self.request, time.time()
        grant = Grant(
            id=new_id(),
            user_id=request.user.id,
            client_id=request.client.id,
            resource=request.target.canonical,
            scope=request.scope or "",
            auth_time=request.auth_time,
            code_hash=digest(code),
            code_challenge=request.form["code_challenge"],
            redirect_uri=request.payload.redirect_uri,
            nonce=request.form.get("nonce"),
            key_thumbprint=request.form.get("dpop_jkt"),  # RFC 9449 section 10
            created_at=now,
            expires_at=now + CODE_LIFETIME,
        )
        grants.add(request.connection, grant)
        clients.mark_used(request.connection, request.client, self.server.settings.refresh_lifetime)

    def query_authorization_code(self, code: str, client: Client) -> Grant:
        grant = grants.lock_by_code(self.request.connection, digest(code))
        if not (grant and grant.check_client(client) and (grant.redeemed or grant.expires_at > time.time())):
            raise InvalidGrantError("The code is unknown, has expired, or was issued to another client.")
        return grant

    def authenticate_user(self, authorization_code: Grant) -> User | None:
        self.check_key(authorization_code)
        # Section 7.5.3: only a replay that has passed PKCE ends the grant, or any onlooker could.
        if authorization_code.redeemed:
            raise ReplayError(authorization_code, "code")
        return self.user_of(authorization_code)

    def generate_token(self, *_: Any, include_refresh_token: bool = True, **__: Any) -> TokenResponse:
        request, grant = self.request, self.request.authorization_code
        token = self.first_tokens(request.user, grant)
        if include_refresh_token:
            token["refresh_token"] = refresh_token.begin(request.connection, self.server, grant)
        return token

    def delete_authorization_code(self, authorization_code: Grant) -> None:
        """It is marked as redeemed. The hash stays, so that a replay can be told from a guess."""
