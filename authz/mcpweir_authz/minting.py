"""Access tokens (RFC 9068) and ID tokens (OpenID Connect Core section 2)."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from authlib.oauth2.rfc6749.errors import InvalidGrantError
from authlib.oidc.core.util import create_half_hash

from mcpweir_authz.clients.client import Client
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.fleet import IDENTITY_SCOPES, Server
from mcpweir_authz.settings import TokenSettings
from mcpweir_authz.store.grants import Grant
from mcpweir_authz.store.users import User
from mcpweir_core.durations import MINUTE
from mcpweir_core.encoding import new_id
from mcpweir_core.tokens.access_tokens import ACCESS_JWT_TYPE, MACHINE_PREFIX, Caller, VerifiedToken
from mcpweir_core.tokens.bearer import BEARER, DPOP
from mcpweir_core.tokens.trust import handle_of

_INHERITED = ("sub", "preferred_username", "groups", "auth_time", "grant_id")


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
        self,
        client: Client,
        server: Server,
        scopes: Sequence[str],
        sequence: int,
        key: str | None = None,
        not_after: float | None = None,
    ) -> TokenResponse:
        subject = {"sub": MACHINE_PREFIX + client.id, "groups": client.profile.groups}
        return self._access_token(subject, client.id, server, scopes, sequence, key, not_after)

    def for_person(
        self, user: User, grant: Grant, server: Server, scopes: Sequence[str], sequence: int, key: str | None
    ) -> TokenResponse:
        subject = {**user_claims(user, ["profile"]), "auth_time": int(grant.auth_time), "grant_id": grant.id}
        return self._access_token(subject, grant.client_id, server, scopes, sequence, key, user.vouched_until)

    def for_delegate(
        self,
        parent: VerifiedToken,
        actor: VerifiedToken | None,
        client_id: str,
        server: Server,
        scopes: Sequence[str],
        sequence: int,
        key: str | None,
    ) -> TokenResponse:
        """It keeps the parent's `client_id`, so that no exchange gets around a rule on the client."""
        claims, sources = parent.caller.claims, [parent, actor] if actor else [parent]
        subject = {name: claims[name] for name in _INHERITED if name in claims}
        earlier = {"act": claims["act"]} if "act" in claims else {}
        subject["act"] = {"sub": actor.caller.id if actor else MACHINE_PREFIX + client_id, **earlier}
        # Whatever revokes a token that it was made from revokes it too, at every verifier.
        handles = {handle for source in sources for handle in source.handles}
        subject["ends_with"] = sorted(handles | {handle_of("client", client_id)})
        not_after = min(source.expires_at for source in sources)
        token = self._access_token(subject, parent.caller.client_id, server, scopes, sequence, key, not_after)
        token.logged |= {"actors": [subject["act"]["sub"], *parent.caller.actors], "parent": claims["jti"]}
        return token

    def for_upstream(self, caller: Caller, audience: str) -> str:
        """Names the caller to a server behind the gateway. What revokes their own token revokes it too."""
        now = int(time.time())
        claims = {
            **{name: value for name, value in caller.claims.items() if name != "cnf"},  # we lack the key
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
        self,
        subject: dict[str, Any],
        client_id: str,
        server: Server,
        scopes: Sequence[str],
        sequence: int,
        key: str | None,
        not_after: float | None,
    ) -> TokenResponse:
        now, lifetime, scope = int(time.time()), self._settings.access_lifetime, " ".join(scopes)
        if not_after is not None:
            lifetime = min(lifetime, int(not_after) - now)
            if lifetime <= 0:
                raise InvalidGrantError("What this token would be made from has expired.")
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
        if key:
            claims["cnf"] = {"jkt": key}  # RFC 9449 section 6.1
        text = self._trust.active[self._settings.algorithm].sign(ACCESS_JWT_TYPE, claims)
        response = TokenResponse(
            access_token=text, token_type=DPOP if key else BEARER, expires_in=lifetime, scope=scope
        )
        response.logged = {
            "user": subject["sub"],
            "client": client_id,
            "server": server.name,
            "scope": scope,
            "grant": subject.get("grant_id"),
            "jti": claims["jti"],
        }
        return response
