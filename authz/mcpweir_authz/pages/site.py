"""The FastAPI application that serves the pages, and turns every error into one."""

import logging
from typing import Protocol

from authlib.oauth2.base import OAuth2Error
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from mcpweir_authz.pages.browser import SignInNeededError
from mcpweir_authz.pages.rendering import PageError, Renderer, refused_request
from mcpweir_authz.pages.sign_in import SignInPages
from mcpweir_authz.providers.remote_issuer import ProviderError
from mcpweir_core.asgi import DisconnectedError
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.counters import LimitReachedError

log = logging.getLogger(__name__)

_HANDLED = (
    PageError,
    SignInNeededError,
    OAuth2Error,
    LimitReachedError,
    UnavailableError,
    HTTPException,
    DisconnectedError,
)


class Pages(Protocol):
    def add_to(self, site: FastAPI) -> None: ...


def build_site(renderer: Renderer, sign_in: SignInPages, *others: Pages) -> FastAPI:
    site = FastAPI(openapi_url=None, redirect_slashes=False)
    for pages in (sign_in, *others):
        pages.add_to(site)

    async def show_error(request: Request, error: Exception) -> Response:
        if isinstance(error, SignInNeededError):
            return sign_in.form(request, error.next_path)
        response = renderer.error(_as_page(error))
        if isinstance(error, HTTPException):
            response.headers.update(error.headers or {})
        if isinstance(error, LimitReachedError):
            response.headers["Retry-After"] = str(error.retry_after)
        return response

    for kind in _HANDLED:
        site.add_exception_handler(kind, show_error)
    return site


def _as_page(error: Exception) -> PageError:
    match error:
        case PageError():
            return error
        case OAuth2Error():
            return refused_request(error)
        case LimitReachedError():
            return PageError(429, "Too many requests", f"Try again in {error.retry_after} seconds.")
        case HTTPException():
            return PageError(
                error.status_code, error.detail, "There is no such page here. Check the address."
            )
        case ProviderError():
            log.warning("A provider cannot be used: %s", error)
            message = "Nothing was changed. Try again in a moment. The server's log says more."
            return PageError(502, "The provider gave no usable answer", message)
        case _:
            return PageError(503, "This page is unavailable", "Nothing was changed. Try again in a moment.")
