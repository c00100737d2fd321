"""Refresh tokens that rotate, with reuse detection (OAuth 2.1 section 4.3.1).

A token is its grant's id, a secret and a tag. The tag shows that we issued it, so a spent token is
recognised without a row for each. A successor is derived from its predecessor and a stored salt, so
racing refreshes all get the same one, although only hashes are stored.
"""

import hmac
import re
import secrets
import time

from authlib.oauth2.rfc6749 import RefreshTokenGrant
from authlib.oauth2.rfc6749.errors import InvalidGrantError
from sqlalchemy import Connection

from mcpweir_authz.clients.client import Client
from mcpweir_authz.grants.base import PersonGrant, ReplayError
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.oauth import OAuthServer, Request
from mcpweir_authz.store import grants
from mcpweir_authz.store.grants import Grant
from mcpweir_authz.store.users import User
from mcpweir_core.encoding import digest, new_id
from mcpweir_core.storage.store import Store

_FORMAT_1 = re.compile(r"mwr1_([0-9a-f]{32})([0-9a-f]{64})[0-9a-f]{32}")


def grant_id_of(store: Store, text: str) -> str | None:
    """The grant for which we issued this token, spent or not."""
    match = _FORMAT_1.fullmatch(text)
    return match[1] if match and hmac.compare_digest(text, _compose(store, match[1], match[2])) else None


def is_latest(grant: Grant, text: str) -> bool:
    return grant.refresh_hash == digest(text) and grant.expires_at > time.time()


def begin(connection: Connection, server: OAuthServer, grant: Grant) -> str:
    text = _compose(server.store, grant.id, secrets.token_hex(32))
    grants.change(connection, grant, refresh_hash=digest(text), expires_at=_expiry(server, grant))
    return text


def _compose(store: Store, grant_id: str, secret: str) -> str:
    return f"mwr1_{grant_id}{secret}{store.mac('refresh tag', grant_id, secret)[:32]}"


def _expiry(server: OAuthServer, grant: Grant) -> float:
    return min(
        time.time() + server.settings.refresh_idle, grant.created_at + server.settings.refresh_lifetime
    )


class RefreshGrant(PersonGrant, RefreshTokenGrant[Client, User, Grant]):
    request: Request
    server: OAuthServer

    def authenticate_refresh_token(self, refresh_token: str) -> Grant:
        request = self.request
        grant_id = grant_id_of(self.server.store, refresh_token)
        grant = grants.lock(request.connection, grant_id) if grant_id else None
        if not (grant and grant.check_client(request.client) and grant.expires_at > time.time()):
            raise InvalidGrantError("The refresh token is unknown, has ended, or belongs to another client.")
        if grant.client_authenticated and request.auth_method == "none":
            raise InvalidGrantError("The grant was made to an authenticated client, so authenticate.")
        if not (is_latest(grant, refresh_token) or self._is_in_grace(grant, refresh_token)):
            raise ReplayError(grant, "refresh token")
        self.check_key(grant)
        return grant

    def _is_in_grace(self, grant: Grant, text: str) -> bool:
        since_rotation = abs(time.time() - (grant.rotated_at or 0))
        return (
            grant.previous_refresh_hash == digest(text)
            and self.has_key_of(grant)  # or a thief who has bound it to a key would go unnoticed
            and since_rotation < self.server.settings.refresh_grace
        )

    def _validate_token_scope(self, token: Grant) -> None:
        """Clients resend the scopes that they first asked for, so `mint` narrows where authlib refuses."""

    def authenticate_user(self, refresh_token: Grant) -> User | None:
        return self.user_of(refresh_token)

    def issue_token(self, user: User, refresh_token: Grant) -> TokenResponse:
        token = self.mint(user, refresh_token, self.request.payload.scope)
        token["refresh_token"] = self._rotate(refresh_token, self.request.form["refresh_token"])
        return token

    def _rotate(self, grant: Grant, presented: str) -> str:
        store, is_repeat = self.server.store, grant.previous_refresh_hash == digest(presented)
        salt = str(grant.rotation_salt) if is_repeat else new_id()
        successor = _compose(store, grant.id, store.mac("refresh successor", presented, salt))
        if is_repeat:
            store.audit.record("token.grace", user=grant.user_id, client=grant.client_id, grant=grant.id)
        else:
            grants.change(
                self.request.connection,
                grant,
                refresh_hash=digest(successor),
                previous_refresh_hash=digest(presented),
                rotation_salt=salt,
                key_thumbprint=self.refresh_key,
                rotated_at=time.time(),
                expires_at=_expiry(self.server, grant),
            )
        return successor

    def revoke_old_credential(self, refresh_token: Grant) -> None:
        """Spent by the same statement that stored its successor."""
