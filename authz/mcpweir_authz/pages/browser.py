"""A browser's cookies, and forms that only that browser can send back."""

import hmac
import re
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import quote

from fastapi import Request, Response
from sqlalchemy import Connection

from mcpweir_authz.forms import read_form
from mcpweir_authz.pages.rendering import PageError
from mcpweir_authz.providers.settings import SignInSettings
from mcpweir_authz.store import sessions
from mcpweir_authz.store.users import User
from mcpweir_core import asgi
from mcpweir_core.storage.store import Store
from mcpweir_core.urls import parse_http_url

SECOND_FACTOR_PATH = "/second-factor"

_COOKIE_VALUE = re.compile(r"[A-Za-z0-9_-]{40,64}")


class Cookie:
    def __init__(self, issuer: str, name: str) -> None:
        url = parse_http_url(issuer)
        self._secure = url.scheme == "https"
        # __Host- stops a sibling domain from planting it. Cookies ignore ports, so the name carries ours.
        self._name = f"{'__Host-' if self._secure else ''}mcpweir-{name}-{url.port}"

    def read(self, request: Request) -> str:
        value = request.cookies.get(self._name, "")
        return value if _COOKIE_VALUE.fullmatch(value) else ""

    def set(self, response: Response, value: str) -> None:
        response.set_cookie(self._name, value, secure=self._secure, httponly=True, samesite="lax")

    def clear(self, response: Response) -> None:
        response.delete_cookie(self._name, secure=self._secure, httponly=True, samesite="lax")


class SignInNeededError(Exception):
    """Shown as the sign-in page, which leads on to `next_path`."""

    def __init__(self, next_path: str) -> None:
        self.next_path = next_path


class Browsers:
    def __init__(self, issuer: str, store: Store, settings: SignInSettings) -> None:
        self._settings = settings
        self.visitor = Cookie(issuer, "visitor")  # binds the sign-in form, before there is a session
        self.session = Cookie(issuer, "session")
        self._issuer = issuer
        self._store = store

    async def signed_in(self, request: Request) -> sessions.Session | None:
        cookie = self.session.read(request)
        return await self._store.database.read(sessions.find, cookie) if cookie else None

    async def require_session(self, request: Request, next_path: str | None = None) -> sessions.Session:
        session = await self.signed_in(request)
        if session is None:
            raise SignInNeededError(next_path or quote(request.scope["path"]))
        return session

    def session_in(self, connection: Connection, request: Request) -> sessions.Session:
        """As it stands in the transaction that acts on a form."""
        session = sessions.find(connection, self.session.read(request))
        if session is None:
            raise expired_form()
        return session

    def is_admin(self, user: User) -> bool:
        return self._settings.admin_group in user.groups

    def require_second_factor(self, session: sessions.Session, role: Literal["admins", "approvers"]) -> None:
        if session.proof == "password" and role in self._settings.require_second_factor:
            message, link = (
                f"Here, {role} must sign in with a second factor.",
                ("Add one", SECOND_FACTOR_PATH),
            )
            raise PageError(403, "You need a second factor", message, link=link)

    def form(self, request: Request, action: str, /, **fields: str) -> dict[str, Any]:
        """What a template needs for a form of the signed-in person."""
        return {"action": action, "hidden": self.hidden_fields(self.session.read(request), action, **fields)}

    def hidden_fields(self, cookie: str, action: str, **fields: str) -> dict[str, str]:
        """The fields, with a token that binds them to one browser and one action."""
        return {**fields, "csrf": self._store.mac("form", cookie, action, *fields.values())}

    async def read_post(self, request: Request, cookie: Cookie, *hidden: str) -> Mapping[str, str]:
        """The posted form, if we gave its `hidden` fields to this browser for this path."""
        form = (await read_form(asgi.read_headers(request.scope), request.receive)).data
        value = cookie.read(request)
        fields = {name: form.get(name, "") for name in hidden}
        expected = self.hidden_fields(value, request.scope["path"], **fields)["csrf"]
        is_ours = hmac.compare_digest(expected.encode(), form.get("csrf", "").encode())
        if not (value and is_ours and self._is_same_origin(request)):
            raise expired_form()
        return form

    def _is_same_origin(self, request: Request) -> bool:
        headers = request.headers
        own_origins = (self._issuer, f"{request.scope['scheme']}://{headers.get('host')}")
        is_fetched_here = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        return is_fetched_here and headers.get("origin", self._issuer) in own_origins


def expired_form() -> PageError:
    return PageError(
        403,
        "This form has expired",
        "Nothing was changed. Check that cookies are allowed for this site, then start again from your "
        "application.",
    )
