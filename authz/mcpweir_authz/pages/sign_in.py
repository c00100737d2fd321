"""The sign-in page, signing in with a password and its second factor, and signing out."""

import math
import re
from collections.abc import Callable, Iterable
from functools import partial

from fastapi import FastAPI, Request, Response
from sqlalchemy import Connection

from mcpweir_authz import passwords, second_factor
from mcpweir_authz.endpoints.discovery import SIGN_IN_PATH
from mcpweir_authz.forms import Form
from mcpweir_authz.pages.browser import SECOND_FACTOR_PATH, Browsers, SignInNeededError
from mcpweir_authz.pages.rendering import Renderer, redirect
from mcpweir_authz.providers.identity_provider import IdentityProvider
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.store import head, sessions, users
from mcpweir_core.encoding import new_secret
from mcpweir_core.storage.counters import LimitReachedError
from mcpweir_core.storage.store import Store

SIGN_OUT_PATH = "/sign-out"
_CODE_PATH = f"{SECOND_FACTOR_PATH}/check"

# Browsers read //host and /\host as other sites, and drop tabs and newlines before they look.
_LOCAL_PATH = re.compile(r"/(?!/)[\x21-\x5b\x5d-\x7e]*")


class SignInPages:
    def __init__(
        self,
        providers: Iterable[IdentityProvider],
        takes_passwords: bool,
        store: Store,
        browsers: Browsers,
        renderer: Renderer,
    ) -> None:
        self._providers = list(providers)
        self._takes_passwords = takes_passwords
        self._store = store
        self._browsers = browsers
        self._renderer = renderer

    def add_to(self, site: FastAPI) -> None:
        site.get(SIGN_IN_PATH)(self.show)
        site.post(SIGN_OUT_PATH)(self.sign_out)
        if self._takes_passwords:
            site.post(SIGN_IN_PATH)(self.submit)
            site.post(_CODE_PATH)(self.submit_code)

    def form(
        self,
        request: Request,
        next_path: str,
        name: str = "",
        problem: str | None = None,
        status: int = 200,
        *,
        fresh: str = "",
    ) -> Response:
        """`fresh` says whether a new sign-in at a provider is offered or demanded."""
        visitor = self._browsers.visitor.read(request) or new_secret("")
        fields = {
            "next": next_path if _LOCAL_PATH.fullmatch(next_path) else "/",
            "fresh": fresh,
        }
        actions = {f"{SIGN_IN_PATH}/{provider.name}": provider.label for provider in self._providers}
        response = self._renderer.page(
            "sign_in.html",
            status,
            providers=[
                (label, action, self._browsers.hidden_fields(visitor, action, **fields))
                for action, label in actions.items()
            ],
            passwords=self._takes_passwords,
            action=SIGN_IN_PATH,
            hidden=self._browsers.hidden_fields(visitor, SIGN_IN_PATH, **fields),
            name=name,
            problem=problem,
        )
        self._browsers.visitor.set(response, visitor)
        return response

    async def show(self, request: Request) -> Response:
        return self.form(request, Form(request.scope["query_string"]).data.get("next", "/"))

    async def submit(self, request: Request) -> Response:
        form = await self._browsers.read_post(request, self._browsers.visitor, "next", "fresh")
        name = form.get("username", "")
        again = partial(self.form, request, form["next"], name, fresh=form.get("fresh", ""))
        try:
            checked = await passwords.check(
                self._store, name, form.get("password", ""), address_of(request.scope)
            )
        except LimitReachedError as error:
            return _throttled(again, error)

        def start_session(connection: Connection) -> tuple[str, bool] | None:
            head.hold(connection)
            if not checked or users.credentials(connection, name) != checked:  # reset or removed meanwhile
                return None
            needs_code = second_factor.is_set(connection, checked[0])
            return self._start(
                connection, request, checked[0], "halfway" if needs_code else "password"
            ), needs_code

        started = await self._store.database.write(start_session) if checked else None
        if not started:
            return again("The user name or password is wrong.", 400)
        cookie, needs_code = started
        response = self._code_form(cookie, form["next"]) if needs_code else redirect(form["next"])
        self._browsers.session.set(response, cookie)
        return response

    async def submit_code(self, request: Request) -> Response:
        form = await self._browsers.read_post(request, self._browsers.session, "next")
        halfway = self._browsers.session.read(request)

        def finish(connection: Connection) -> str | None:
            head.hold(connection)
            session = sessions.find(connection, halfway, halfway=True)
            if session is None:
                raise SignInNeededError(form["next"])
            is_right = second_factor.spend_code(connection, self._store, session.user, form.get("code", ""))
            return self._start(connection, request, session.user, "second factor") if is_right else None

        again = partial(self._code_form, halfway, form["next"])
        try:
            cookie = await self._store.database.write(finish)
        except LimitReachedError as error:
            return _throttled(again, error)
        if cookie is None:
            return again("The code is wrong, or was used before.", 400)
        response = redirect(form["next"])
        self._browsers.session.set(response, cookie)
        return response

    async def sign_out(self, request: Request) -> Response:
        await self._browsers.read_post(request, self._browsers.session)
        await self._store.database.write(sessions.end, self._browsers.session.read(request))
        response = redirect("/")
        self._browsers.session.clear(response)
        return response

    def _start(
        self, connection: Connection, request: Request, user: users.User, proof: sessions.Proof
    ) -> str:
        sessions.end(connection, self._browsers.session.read(request))
        if proof != "halfway":
            address = address_of(request.scope)
            self._store.audit.record("sign_in", user=user.id, name=user.name, address=address, proof=proof)
        return sessions.start(connection, user, proof)

    def _code_form(
        self, cookie: str, next_path: str, problem: str | None = None, status: int = 200
    ) -> Response:
        hidden = self._browsers.hidden_fields(cookie, _CODE_PATH, next=next_path)
        return self._renderer.page(
            "code.html",
            status,
            title="Enter your code",
            button="Sign in",
            action=_CODE_PATH,
            hidden=hidden,
            problem=problem,
        )


def _throttled(show: Callable[[str, int], Response], error: LimitReachedError) -> Response:
    minutes = math.ceil((error.retry_after - 1) / 60) or 1
    response = show(f"Too many failed attempts. Try again in {minutes} min.", 429)
    response.headers["Retry-After"] = str(error.retry_after)
    return response
