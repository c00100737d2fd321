"""The authorization endpoint and its consent page. No state is kept: each step checks the request anew."""

from typing import Any
from urllib.parse import urlencode

import fastapi
from authlib.oauth2.base import OAuth2Error
from authlib.oauth2.rfc6749.errors import AccessDeniedError, InvalidRequestError
from authlib.oidc.core.errors import ConsentRequiredError, LoginRequiredError
from sqlalchemy import Connection

from mcpweir_authz.clients import redirect_uris
from mcpweir_authz.clients.directory import ClientDirectory, invalid_client
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.endpoints.discovery import AUTHORIZE_PATH
from mcpweir_authz.forms import Form, read_form
from mcpweir_authz.oauth import OAuthServer, Request
from mcpweir_authz.pages import consent
from mcpweir_authz.pages.browser import Browsers, expired_form
from mcpweir_authz.pages.prompts import Prompts
from mcpweir_authz.pages.rendering import Renderer, redirect, refused_request
from mcpweir_authz.pages.sign_in import SignInPages
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.store import clients, grants, head
from mcpweir_authz.store.sessions import Session
from mcpweir_core import asgi

CONSENT_PATH = "/consent"
_SILENT_OUTCOMES = (LoginRequiredError, ConsentRequiredError)


class AuthorizePages:
    def __init__(
        self,
        server: OAuthServer,
        trust: DatabaseTrust,
        directory: ClientDirectory,
        browsers: Browsers,
        sign_in: SignInPages,
        renderer: Renderer,
    ) -> None:
        self._server = server
        self._trust = trust
        self._directory = directory
        self._browsers = browsers
        self._sign_in = sign_in
        self._renderer = renderer
        self._database = server.store.database

    def add_to(self, site: fastapi.FastAPI) -> None:
        site.get(AUTHORIZE_PATH)(self.start)
        site.post(AUTHORIZE_PATH)(self.start_by_post)
        site.post(CONSENT_PATH)(self.decide)

    async def start_by_post(self, http: fastapi.Request) -> fastapi.Response:
        """OpenID Connect requires POST too, but a cross-site POST brings no session cookie."""
        form = await read_form(asgi.read_headers(http.scope), http.receive)
        return redirect(f"{AUTHORIZE_PATH}?{urlencode(form.pairs)}")

    async def start(self, http: fastapi.Request) -> fastapi.Response:
        request, redirect_uri = await self._identify(http, Form(http.scope["query_string"]))
        prompts = Prompts(request.payload)
        try:
            grant = self._validate(request)
            prompts.validate()
            session = await self._browsers.signed_in(http)
            if session is None or not prompts.accept(session):
                if prompts.is_silent:
                    raise LoginRequiredError("The user has to sign in.")
                next_path = f"{AUTHORIZE_PATH}?{prompts.query()}"
                return self._sign_in.form(
                    http, next_path, request.form.get("login_hint", ""), fresh=prompts.fresh_sign_in
                )
            prompts.check_hint(session)
            scopes = _grantable_scopes(request, session)
            if not prompts.is_silent:
                return self._consent_page(http, request, redirect_uri, session, scopes)
            return await self._approve(http, grant, redirect_uri, scopes)
        except OAuth2Error as error:
            return self._refuse(
                request,
                redirect_uri,
                error,
                at_once=isinstance(error, _SILENT_OUTCOMES) and prompts.is_silent,
            )

    async def decide(self, http: fastapi.Request) -> fastapi.Response:
        posted = await self._browsers.read_post(http, self._browsers.session, "request", "scope")
        request, redirect_uri = await self._identify(http, Form(posted["request"].encode()))
        try:
            grant = self._validate(request)
            if posted.get("decision") != "allow":
                raise AccessDeniedError("The user declined.")
            return await self._approve(http, grant, redirect_uri, posted.get("scope", "").split())
        except OAuth2Error as error:
            return self._refuse(request, redirect_uri, error, at_once=True)

    async def _identify(self, http: fastapi.Request, form: Form) -> tuple[Request, str]:
        """Section 4.1.2.1: until both the client and its redirect URI hold, an error is only ever a page."""
        request = Request("GET", self._server.issuer, form)
        if not form.client_id:
            raise invalid_client("The request has no client_id.")
        await self._trust.catch_up()
        request.client = await self._directory.find(form.client_id, address_of(http.scope))
        redirect_uri = form.redirect_uri or request.client.get_default_redirect_uri()
        if not (redirect_uri and request.client.check_redirect_uri(redirect_uri)):
            raise InvalidRequestError(
                "The application did not name one of its registered redirect URIs to return to."
            )
        return request, redirect_uri

    def _validate(self, request: Request) -> Any:
        grant = self._server.get_authorization_grant(request)
        grant.validate_authorization_request()
        return grant

    def _consent_page(
        self, http: fastapi.Request, request: Request, redirect_uri: str, session: Session, scopes: list[str]
    ) -> fastapi.Response:
        prompts = Prompts(request.payload)
        return self._renderer.page(
            "consent.html",
            device_address=None,
            destination=redirect_uris.destination(redirect_uri),
            on_device=redirect_uris.is_on_device(redirect_uri),
            switch_url=f"{AUTHORIZE_PATH}?{prompts.query(prompt='select_account')}",
            **consent.described(session.user, request.client, request.target, scopes),
            **self._browsers.form(http, CONSENT_PATH, request=prompts.query(), scope=" ".join(scopes)),
        )

    async def _approve(
        self, http: fastapi.Request, grant: Any, redirect_uri: str, shown: list[str]
    ) -> fastapi.Response:
        request: Request = grant.request

        def store(connection: Connection) -> Any:
            head.hold(connection)  # what follows cannot race with a revocation
            session = self._browsers.session_in(connection, http)
            if not clients.is_unchanged(connection, request.client):
                raise expired_form()
            request.connection, request.auth_time = connection, session.auth_time
            request.scope = " ".join(scope for scope in _grantable_scopes(request, session) if scope in shown)
            if Prompts(request.payload).is_silent and not _has_consented(request, redirect_uri, session):
                raise ConsentRequiredError("The user has to consent.")
            response = grant.create_authorization_response(redirect_uri, session.user)
            consent.record(
                self._server.store.audit, session.user, request.client, request.target, request.scope
            )
            return response

        approved = await self._database.write(store)
        await self._directory.keep_document(request.client)
        return redirect(self._server.location_of(approved))

    def _refuse(
        self, request: Request, redirect_uri: str, error: OAuth2Error, *, at_once: bool
    ) -> fastapi.Response:
        error.state = request.payload.state
        location = self._server.error_location(redirect_uri, error)
        if at_once or request.client.origin == "operator" or redirect_uris.is_on_device(redirect_uri):
            return redirect(location)
        # RFC 9700 section 4.11.2: anyone can register a web address, so a bad request must not bounce there.
        link = (f"Return to {redirect_uris.destination(redirect_uri)}", location)
        raise refused_request(error, link)


def _has_consented(request: Request, redirect_uri: str, session: Session) -> bool:
    client, scopes = request.client, set((request.scope or "").split())
    if "none" in client.profile.auth_methods and redirect_uris.is_on_device(redirect_uri):
        return False  # RFC 8252 section 8.6: any local program could be asking
    earlier = grants.live(
        request.connection, user_id=session.user.id, client_id=client.id, resource=request.target.canonical
    )
    return any(
        grant.code_challenge
        and grant.redirect_uri == request.payload.redirect_uri
        and scopes <= set(grant.scope.split())
        for grant, _ in earlier
    )


def _grantable_scopes(request: Request, session: Session) -> list[str]:
    return consent.grantable_scopes(session.user, request.client, request.target, request.payload.scope)
