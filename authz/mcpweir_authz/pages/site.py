"""The FastAPI application that serves the pages, and turns every error into one."""

from authlib.oauth2.base import OAuth2Error
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from mcpweir_authz.endpoints.discovery import AUTHORIZE_PATH
from mcpweir_authz.pages.approvals import ApprovalPages
from mcpweir_authz.pages.authorize import CONSENT_PATH, AuthorizePages
from mcpweir_authz.pages.rendering import PageError, Renderer, refused_request
from mcpweir_authz.pages.sign_in import SIGN_IN_PATH, SIGN_OUT_PATH, SignInPages
from mcpweir_core.asgi import DisconnectedError
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.counters import LimitReachedError
from mcpweir_policies.approvals import APPROVALS_PATH

_HANDLED = (PageError, OAuth2Error, LimitReachedError, UnavailableError, HTTPException, DisconnectedError)


def build_site(
    authorize: AuthorizePages, sign_in: SignInPages, approvals: ApprovalPages, renderer: Renderer
) -> FastAPI:
    site = FastAPI(openapi_url=None, redirect_slashes=False)
    site.get("/")(sign_in.home)
    site.get(SIGN_IN_PATH)(sign_in.show)
    site.post(SIGN_IN_PATH)(sign_in.submit)
    site.post(SIGN_OUT_PATH)(sign_in.sign_out)
    site.get(AUTHORIZE_PATH)(authorize.start)
    site.post(AUTHORIZE_PATH)(authorize.start_by_post)
    site.post(CONSENT_PATH)(authorize.decide)
    site.get(APPROVALS_PATH)(approvals.show_all)
    site.get(APPROVALS_PATH + "/{approval_id}")(approvals.show)
    site.post(APPROVALS_PATH + "/{approval_id}")(approvals.decide)

    async def show_error(_request: Request, error: Exception) -> Response:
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
        case _:
            return PageError(503, "This page is unavailable", "Nothing was changed. Try again in a moment.")
