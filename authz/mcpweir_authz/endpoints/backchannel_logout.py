"""A provider says that a person is signed out (OpenID Connect Back-Channel Logout 1.0)."""

import time
from typing import Any

from authlib.oauth2.rfc6749.errors import InvalidRequestError
from sqlalchemy import Connection

from mcpweir_authz.forms import read_form
from mcpweir_authz.providers.identity_provider import IdentityProvider, is_subject
from mcpweir_authz.providers.remote_issuer import RejectedTokenError
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.settings import CLOCK_SLACK
from mcpweir_authz.store import head, identities, one_time
from mcpweir_core.asgi import NO_STORE, Headers, Receive, Response, Scope
from mcpweir_core.storage.store import Store

_EVENT = "http://schemas.openid.net/event/backchannel-logout"


class BackChannelLogout:
    def __init__(self, provider: IdentityProvider, store: Store) -> None:
        self._provider = provider
        self._store = store

    async def __call__(self, scope: Scope, headers: Headers, receive: Receive) -> Response:
        form = await read_form(headers, receive)
        try:
            claims = await self._provider.verify(form.data.get("logout_token"), "jti", "events")
            # Section 2.6. These set it apart from an ID token, which the same key signs.
            is_logout = (
                isinstance(claims["events"], dict) and _EVENT in claims["events"] and "nonce" not in claims
            )
            if not (is_logout and is_subject(claims.get("sub", claims.get("sid")))):
                raise RejectedTokenError("must have the logout event, 'sub' or 'sid', and no 'nonce'")
        except RejectedTokenError as error:
            self._store.audit.tally("logout.refused", address_of(scope), str(error))
            raise InvalidRequestError(f"The logout_token {error}.") from None
        await self._store.database.write(self._sign_out, claims)
        return Response(200, [NO_STORE])

    def _sign_out(self, connection: Connection, claims: dict[str, Any]) -> None:
        issuer = claims["iss"]
        user = (
            identities.find(connection, issuer, claims["sub"])
            if "sub" in claims
            else identities.owner_of_session(connection, issuer, claims["sid"])
        )
        if user is None:
            return
        head.advance(connection)
        # A repeat is answered as a success, but must not end what came after the first.
        lasts = claims["exp"] - time.time() + CLOCK_SLACK
        if one_time.is_first_use(connection, "logout", (issuer, claims["jti"]), lasts):
            identities.sign_out(connection, user.id)
            self._store.audit.note("user.signed_out", user=user.id, name=user.name, by=self._provider.name)
