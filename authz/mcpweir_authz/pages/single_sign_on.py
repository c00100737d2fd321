"""Signing in through the company's identity provider."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from sqlalchemy import Connection
from starlette.exceptions import HTTPException

from mcpweir_authz.endpoints.discovery import SIGN_IN_PATH
from mcpweir_authz.pages.browser import Browsers
from mcpweir_authz.pages.departures import Departures, Return
from mcpweir_authz.pages.rendering import PageError, redirect
from mcpweir_authz.providers.claims import auth_time_of
from mcpweir_authz.providers.identity_provider import IdentityProvider, Person
from mcpweir_authz.providers.oauth_client import GrantEndedError
from mcpweir_authz.providers.remote_issuer import RejectedTokenError
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.settings import CLOCK_SLACK
from mcpweir_authz.store import head, identities, sessions
from mcpweir_core.storage.store import Store
from mcpweir_core.text import visible

log = logging.getLogger(__name__)

_CANNOT_RECHECK = (
    "%s gave no refresh token, so its users cannot be rechecked, and keep access until `lapse_after`. "
    "It may need `parameters: {prompt: consent}`"
)


class SingleSignOnPages:
    def __init__(
        self, issuer: str, providers: Mapping[str, IdentityProvider], store: Store, browsers: Browsers
    ) -> None:
        self._providers = providers
        self._store = store
        self._browsers = browsers
        self._departures = Departures(issuer, store, browsers.visitor)
        self._warned: set[str] = set()

    def add_to(self, site: FastAPI) -> None:
        site.post(SIGN_IN_PATH + "/{name}")(self.leave)
        site.get(SIGN_IN_PATH + "/{name}/callback")(self.come_back)

    async def leave(self, request: Request, name: str) -> Response:
        provider = self._provider(name)
        form = await self._browsers.read_post(request, self._browsers.visitor, "next", "fresh")
        prompt = (
            f"login {provider.settings.parameters.get('prompt', '')}".strip() if "fresh" in form else None
        )
        return redirect(
            await self._departures.leave(
                request,
                provider.client,
                f"{SIGN_IN_PATH}/{name}/callback",
                await provider.scopes(),
                form["next"],
                prompt,
                is_fresh=form.get("fresh") == "demanded",
            )
        )

    async def come_back(self, request: Request, name: str) -> Response:
        provider, address = self._provider(name), address_of(request.scope)
        try:
            returned = await self._departures.take_back(request, provider.client)
            claims = await _checked_claims(provider, returned)
            person = await provider.described(claims["sub"], claims, returned.tokens)
        except (GrantEndedError, RejectedTokenError) as error:
            problem = f"Its ID token {error}." if isinstance(error, RejectedTokenError) else str(error)
            self._store.audit.tally("sign_in.failed", address, name)
            raise PageError(400, f"{provider.label} did not sign you in", problem) from None

        def start_session(connection: Connection) -> str:
            user = identities.sign_in(
                connection, self._store.master_key, provider, person, returned.tokens.refresh_token
            )
            if "sid" in claims:
                identities.note_session(connection, person.issuer, claims["sid"], user)
            sessions.end(connection, self._browsers.session.read(request))
            self._store.audit.record("sign_in", user=user.id, name=user.name, address=address, provider=name)
            return sessions.start(connection, user, "provider", auth_time_of(claims))

        if not person.groups:
            await self._store.database.write(self._turn_away, provider, person)
            message = f"{provider.label} knows you, but you are in no group that is let in here."
            raise PageError(403, "You have no access", message)
        if not returned.tokens.refresh_token and name not in self._warned:
            self._warned.add(name)
            log.warning(_CANNOT_RECHECK, name)
        response = redirect(returned.next_path)
        self._browsers.session.set(response, await self._store.database.write(start_session))
        return response

    def _turn_away(self, connection: Connection, provider: IdentityProvider, person: Person) -> None:
        user = identities.find(connection, person.issuer, person.subject)
        if user and user.vouched_until:
            head.advance(connection)
            identities.sign_out(connection, user.id)
        named = visible(person.name or person.subject, 200)
        self._store.audit.note("sign_in.refused", name=named, provider=provider.name)

    def _provider(self, name: str) -> IdentityProvider:
        if name not in self._providers:
            raise HTTPException(404)
        return self._providers[name]


async def _checked_claims(provider: IdentityProvider, returned: Return) -> dict[str, Any]:
    claims = await provider.verify(returned.tokens.id_token, "sub", "nonce")
    if claims["nonce"] != returned.nonce:
        raise RejectedTokenError("is from another sign-in")
    if returned.fresh_since and auth_time_of(claims) < returned.fresh_since - CLOCK_SLACK:
        raise RejectedTokenError("does not show the new sign-in that the application asked for")
    return claims
