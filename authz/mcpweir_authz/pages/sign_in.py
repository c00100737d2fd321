"""Signing in and out."""

import math
import re

from fastapi import Request, Response

from mcpweir_authz import passwords
from mcpweir_authz.forms import Form
from mcpweir_authz.pages.browser import Browsers
from mcpweir_authz.pages.rendering import Renderer, redirect
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.store import sessions
from mcpweir_core.encoding import new_secret
from mcpweir_core.storage.counters import LimitReachedError
from mcpweir_core.storage.store import Store
from mcpweir_policies.approvals import APPROVALS_PATH

SIGN_IN_PATH = "/sign-in"
SIGN_OUT_PATH = "/sign-out"

# Browsers read //host and /\host as other sites, and drop tabs and newlines before they look.
_LOCAL_PATH = re.compile(r"/(?!/)[\x21-\x5b\x5d-\x7e]*")


class SignInPages:
    def __init__(self, store: Store, browsers: Browsers, renderer: Renderer) -> None:
        self._store = store
        self._browsers = browsers
        self._renderer = renderer

    def form(
        self, request: Request, next_path: str, name: str = "", problem: str | None = None, status: int = 200
    ) -> Response:
        visitor = self._browsers.visitor.read(request) or new_secret("")
        local_path = next_path if _LOCAL_PATH.fullmatch(next_path) else "/"
        hidden = self._browsers.hidden_fields(visitor, SIGN_IN_PATH, next=local_path)
        response = self._renderer.page(
            "sign_in.html", status, action=SIGN_IN_PATH, hidden=hidden, name=name, problem=problem
        )
        self._browsers.visitor.set(response, visitor)
        return response

    async def show(self, request: Request) -> Response:
        return self.form(request, Form(request.scope["query_string"]).data.get("next", "/"))

    async def submit(self, request: Request) -> Response:
        form = await self._browsers.read_post(request, self._browsers.visitor, "next")
        name, old_cookie = form.get("username", ""), self._browsers.session.read(request)
        try:
            cookie = await passwords.sign_in(
                self._store, name, form.get("password", ""), address_of(request.scope), old_cookie
            )
        except LimitReachedError as error:
            problem = (
                f"Too many failed attempts. Try again in {math.ceil((error.retry_after - 1) / 60) or 1} min."
            )
            response = self.form(request, form["next"], name, problem, 429)
            response.headers["Retry-After"] = str(error.retry_after)
            return response
        if cookie is None:
            return self.form(request, form["next"], name, "The user name or password is wrong.", 400)
        response = redirect(form["next"])
        self._browsers.session.set(response, cookie)
        return response

    async def home(self, request: Request) -> Response:
        session = await self._browsers.signed_in(request)
        if session is None:
            return self.form(request, "/")
        hidden = self._browsers.hidden_fields(self._browsers.session.read(request), SIGN_OUT_PATH)
        return self._renderer.page(
            "home.html", user=session.user, action=SIGN_OUT_PATH, hidden=hidden, approvals=APPROVALS_PATH
        )

    async def sign_out(self, request: Request) -> Response:
        await self._browsers.read_post(request, self._browsers.session)
        await self._store.database.write(sessions.end, self._browsers.session.read(request))
        response = redirect("/")
        self._browsers.session.clear(response)
        return response
