"""Access tokens (RFC 9068) and ID tokens (OpenID Connect Core section 2)."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from authlib.oidc.core.util import create_half_hash

from mcpweir_authz.clients.client import Client
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.fleet import IDENTITY_SCOPES, Server
from mcpweir_authz.settings import TokenSettings
from mcpweir_authz.store.grants import Grant
from mcpweir_authz.store.users import User
from mcpweir_core.durations import MINUTE
from mcpweir_core.encoding import new_id
from mcpweir_core.tokens.access_tokens import ACCESS_JWT_TYPE, MACHINE_PREFIX, Caller


class TokenResponse(dict[str, Any]):
    logged: dict[str, Any]  # what the audit log says of it

    def __repr__(self) -> str:
        return "<tokens>"  # authlib logs what it issues at debug level


def user_claims(user: User, scopes: Collection[str]) -> dict[str, Any]:
    profile = {"preferred_username": user.name, "groups": user.groups} if "profile" in scopes else {}
    return {"sub": user.id, **profile}


class Minter:
    def __init__(self, trust: DatabaseTrust, settings: TokenSettings) -> None:
        self._trust = trust
        self._settings = settings

    def for_machine(
        self, client: Client, server: Server, scopes: Sequence[str], sequence: int
    ) -> TokenResponse:
        subject = {"sub": MACHINE_PREFIX + client.id, "groups": client.profile.groups}
        return self._access_token(subject, client.id, server, scopes, sequence)

    def for_person(
        self, user: User, grant: Grant, server: Server, scopes: Sequence[str], sequence: int
    ) -> TokenResponse:
        subject = {**user_claims(user, ["profile"]), "auth_time": int(grant.auth_time), "grant_id": grant.id}
        return self._access_token(subject, grant.client_id, server, scopes, sequence)

    def for_upstream(self, caller: Caller, audience: str) -> str:
        """Names the caller to a server behind the gateway. What revokes their own token revokes it too."""
        now = int(time.time())
        claims = {
            **caller.claims,
            "aud": audience,
            "scope": " ".join(scope for scope in caller.scopes if scope not in IDENTITY_SCOPES),
            "iat": now,
            "exp": max(caller.claims["exp"], now + MINUTE),
            "jti": new_id(),
        }
        return self._trust.active[self._settings.algorithm].sign(ACCESS_JWT_TYPE, claims)

    def id_token(self, user: User, grant: Grant, client: Client, access_token: str) -> str:
        algorithm, now = client.profile.id_token_algorithm, int(time.time())
        claims = {
            **user_claims(user, grant.scope.split()),
            "iss": self._trust.issuer,
            "aud": client.id,
            "iat": now,
            "exp": now + self._settings.access_lifetime,
            "auth_time": int(grant.auth_time),
            "at_hash": create_half_hash(access_token, algorithm),
            **({"nonce": grant.nonce} if grant.nonce else {}),
        }
        return self._trust.active[algorithm].sign("JWT", claims)

    def _access_token(
        self, subject: dict[str, Any], client_id: str, server: Server, scopes: Sequence[str], sequence: int
    ) -> TokenResponse:
        now, lifetime, scope = int(time.time()), self._settings.access_lifetime, " ".join(scopes)
        claims = {
            "iss": self._trust.issuer,
            "aud": server.resource,
            **subject,
            "client_id": client_id,
            "scope": scope,
            "iat": now,
            "exp": now + lifetime,
            "jti": new_id(),
            "seq": sequence,
        }
        text = self._trust.active[self._settings.algorithm].sign(ACCESS_JWT_TYPE, claims)
        response = TokenResponse(access_token=text, token_type="Bearer", expires_in=lifetime, scope=scope)  # nosec B106
        response.logged = {
            "user": subject["sub"],
            "client": client_id,
            "server": server.name,
            "scope": scope,
            "grant": subject.get("grant_id"),
            "jti": claims["jti"],
        }
        return response
