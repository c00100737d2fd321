"""HTML pages, with the headers that keep them from being framed, cached or scripted."""

from typing import Any

from authlib.oauth2.base import OAuth2Error
from fastapi.responses import HTMLResponse, RedirectResponse

from mcpweir_core.html import Templates

_templates = Templates(__package__)

_HEADERS = {
    # No form-action: Chrome applies it to the redirect after consent, and to every redirect after that.
    "Content-Security-Policy": f"{_templates.content_policy}; frame-ancestors 'none'",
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
        self._site = {"site_name": site_name, "site_host": host}

    def page(self, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        return HTMLResponse(_templates.render(template, **self._site | context), status, _HEADERS)

    def notice(self, title: str, message: str, link: tuple[str, str] | None = None) -> HTMLResponse:
        return self.page("notice.html", title=title, message=message, link=link)

    def error(self, error: PageError) -> HTMLResponse:
        return self.page("error.html", error.status, **error.context)


def redirect(location: str) -> RedirectResponse:
    """303, so that a browser never posts the form again to the new address."""
    return RedirectResponse(location, 303, _HEADERS)
