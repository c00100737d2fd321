"""Adding and removing a second factor."""

import segno
from fastapi import FastAPI, Request, Response
from markupsafe import Markup
from sqlalchemy import Connection

from mcpweir_authz import passwords, second_factor
from mcpweir_authz.pages.browser import SECOND_FACTOR_PATH, Browsers
from mcpweir_authz.pages.rendering import PageError, Renderer, redirect
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.store import head, sessions
from mcpweir_authz.store.users import User
from mcpweir_core.storage.store import Store

_REMOVE_PATH = f"{SECOND_FACTOR_PATH}/remove"


class SecondFactorPages:
    def __init__(self, site_name: str, store: Store, browsers: Browsers, renderer: Renderer) -> None:
        self._site_name = site_name
        self._store = store
        self._browsers = browsers
        self._renderer = renderer

    def add_to(self, site: FastAPI) -> None:
        site.get(SECOND_FACTOR_PATH)(self.show)
        site.post(SECOND_FACTOR_PATH)(self.add)
        site.post(_REMOVE_PATH)(self.remove)

    async def show(self, request: Request) -> Response:
        user = await self._local_user(request)
        if await self._store.database.read(second_factor.is_set, user):
            return self._removal_form(request)
        return self._setup_form(request, user, second_factor.new_secret())

    async def add(self, request: Request) -> Response:
        form = await self._browsers.read_post(request, self._browsers.session, "secret")
        user = await self._local_user(request)

        def store(connection: Connection) -> str | None:
            head.hold(connection)
            self._browsers.session_in(connection, request)
            if not second_factor.add(connection, self._store, user, form["secret"], form.get("code", "")):
                return None
            sessions.end_all_of(connection, user)  # they got in without it
            self._store.audit.record("second_factor.added", user=user.id, name=user.name)
            return sessions.start(connection, user, "second factor")

        # The password too, or a borrowed browser would be enough to lock its owner out.
        if not await passwords.check(
            self._store, user.name, form.get("password", ""), address_of(request.scope)
        ):
            return self._setup_form(request, user, form["secret"], "The password is wrong.")
        cookie = await self._store.database.write(store)
        if cookie is None:
            return self._setup_form(
                request, user, form["secret"], "The code is wrong. Check the clock of your device."
            )
        response = redirect("/")
        self._browsers.session.set(response, cookie)
        return response

    async def remove(self, request: Request) -> Response:
        code = (await self._browsers.read_post(request, self._browsers.session)).get("code", "")

        def store(connection: Connection) -> str | None:
            head.hold(connection)
            user = self._browsers.session_in(connection, request).user
            if not second_factor.spend_code(connection, self._store, user, code):
                return None
            second_factor.remove(connection, user)
            sessions.end_all_of(connection, user)
            self._store.audit.record("second_factor.removed", user=user.id, name=user.name)
            return sessions.start(connection, user, "password")

        cookie = await self._store.database.write(store)
        if cookie is None:
            return self._removal_form(request, "The code is wrong, or was used before.")
        response = redirect("/")
        self._browsers.session.set(response, cookie)
        return response

    async def _local_user(self, request: Request) -> User:
        user = (await self._browsers.require_session(request)).user
        if user.is_federated:
            raise PageError(
                403, "There is nothing to set up here", "Your identity provider decides how you sign in."
            )
        return user

    def _setup_form(self, request: Request, user: User, secret: str, problem: str | None = None) -> Response:
        code = segno.make_qr(second_factor.setup_uri(secret, user, self._site_name))
        picture = code.svg_inline(
            omitsize=True, light="#fff", svgclass="qr", title="QR code for your authenticator app"
        )
        return self._renderer.page(
            "second_factor_setup.html",
            400 if problem else 200,
            picture=Markup(picture),  # nosec B704
            problem=problem,
            **self._browsers.form(request, SECOND_FACTOR_PATH, secret=secret),
        )

    def _removal_form(self, request: Request, problem: str | None = None) -> Response:
        return self._renderer.page(
            "code.html",
            400 if problem else 200,
            title="Remove your second factor",
            button="Remove",
            problem=problem,
            **self._browsers.form(request, _REMOVE_PATH),
        )
