"""HTML pages, with the headers that keep them from being framed, cached or scripted."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from authlib.oauth2.base import OAuth2Error
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_STYLE = files(__package__).joinpath("templates/style.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()

_HEADERS = {
    # No form-action: Chrome applies it to the redirect after consent, and to every redirect after that.
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class PageError(Exception):
    """Shown as an error page. `link` is the text and target of a way onward."""

    def __init__(
        self,
        status: int,
        title: str,
        message: str,
        *,
        code: str | None = None,
        link: tuple[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.context = {"title": title, "message": message, "code": code, "link": link}


def refused_request(error: OAuth2Error, link: tuple[str, str] | None = None) -> PageError:
    status = 413 if error.status_code == 413 else 400
    return PageError(status, "This request cannot go ahead", error.description, code=error.error, link=link)


class Renderer:
    def __init__(self, site_name: str, host: str) -> None:
        self._site = {"site_name": site_name, "site_host": host, "style": _STYLE}

    def page(self, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        return HTMLResponse(_templates.get_template(template).render(self._site | context), status, _HEADERS)

    def error(self, error: PageError) -> HTMLResponse:
        return self.page("error.html", error.status, **error.context)


def redirect(location: str) -> RedirectResponse:
    """303, so that a browser never posts the form again to the new address."""
    return RedirectResponse(location, 303, _HEADERS)
