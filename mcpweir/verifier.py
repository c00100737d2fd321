"""Protect an MCP server that verifies tokens for itself."""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextvars import Context, ContextVar
from typing import Self, TypeVar

from mcpweir_core.asgi import App, Headers, Message, Receive, Scope, Send
from mcpweir_core.concurrency import stop
from mcpweir_core.tokens import dpop
from mcpweir_core.tokens.access_tokens import AccessTokens, Caller, InvalidTokenError, VerifiedToken
from mcpweir_core.tokens.bearer import BEARER, DPOP, Presented, check_possession, presented_in
from mcpweir_core.tokens.feed import FeedTrust
from mcpweir_core.tokens.resource_guard import ResourceGuard
from mcpweir_core.urls import canonical_issuer, canonical_resource

T = TypeVar("T")

_caller: ContextVar[Caller | None] = ContextVar("mcpweir.caller")


class Verifier:
    """Checks the tokens of one server, with no network call per token.

    It follows the issuer's revocation feed in the background, from first use until `close`.
    """

    def __init__(self, *, issuer: str, resource: str, require_dpop: bool = False) -> None:
        self._trust = FeedTrust(_checked("issuer", canonical_issuer, issuer))
        self._resource = _checked("resource", canonical_resource, resource)
        self._tokens = AccessTokens(self._trust)
        self._requires_dpop = require_dpop
        self._spend_proof = dpop.SpentProofs()
        self._follower: asyncio.Task[None] | None = None

    async def verify(
        self, token: str, *, proof: str | None = None, method: str = "POST", url: str | None = None
    ) -> Caller:
        """Raises InvalidTokenError (answer 401) or UnavailableError (answer 503).

        A token that is bound to a key needs `proof`, the DPoP header. `url` defaults to the resource.
        """
        self._follow()
        caller = (await self._tokens.verify(token, self._resource)).caller
        if self._requires_dpop or proof is not None or "cnf" in caller.claims:
            presented = Presented(BEARER if proof is None else DPOP, token, proof or "")
            urls = [_checked("request", canonical_resource, url or self._resource).partition("?")[0]]
            try:
                await self._spend_proof(check_possession(presented, caller, method, urls))
            except dpop.InvalidProofError as error:
                raise InvalidTokenError(str(error)) from None
        return caller

    async def close(self) -> None:
        follower, self._follower = self._follower, None
        if follower is not None:
            await stop(follower)
        self._trust.lose_touch()

    async def __aenter__(self) -> Self:
        self._follow()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _follow(self) -> None:
        if self._follower is None or self._follower.done():
            self._trust.lose_touch()  # nobody was listening, so what it knows may be out of date
            self._follower = asyncio.create_task(self._trust.follow(), context=Context())


def protect(
    app: App,
    *,
    issuer: str,
    resource: str,
    scopes: Iterable[str] = (),
    optional_scopes: Iterable[str] = (),
    public_paths: Iterable[str] = (),
    allowed_origins: Iterable[str] = (),
    require_dpop: bool = False,
) -> App:
    """Wrap an ASGI application so that every path needs a token for `resource` with all of `scopes`.

    Clients are told to ask for `optional_scopes` too. The application checks those itself.
    """
    verifier = Verifier(issuer=issuer, resource=resource)
    open_paths = frozenset(_several("public_paths", public_paths))
    guard = ResourceGuard(
        verifier._tokens,
        resource,
        advertised_scopes=_several("optional_scopes", optional_scopes),
        required_scopes=_several("scopes", scopes),
        allowed_origins=_several("allowed_origins", allowed_origins),
        require_dpop=require_dpop,
    )

    async def call_app(
        token: VerifiedToken, headers: Headers, scope: Scope, receive: Receive, send: Send
    ) -> None:
        presented = presented_in(headers)
        with _known_as(token.caller, presented.token if presented else "", scope) as known_scope:
            await app(known_scope, receive, send)

    async def protected(scope: Scope, receive: Receive, send: Send) -> None:
        verifier._follow()
        if scope["type"] == "lifespan":

            async def send_and_close(message: Message) -> None:
                if message["type"] != "lifespan.startup.complete":
                    await verifier.close()
                await send(message)

            await app(scope, receive, send_and_close)
            return
        paths = {scope["path"], scope["path"].removeprefix(scope.get("root_path", ""))}
        if scope["type"] == "http" and not paths.isdisjoint(guard.metadata_paths):
            await guard.serve_metadata(scope, receive, send)
        elif not paths.isdisjoint(open_paths):
            # Set explicitly: a server can hand a request the context of the one before it on the connection.
            with _known_as(None, "", scope):
                await app(scope, receive, send)
        else:
            await guard.serve(call_app, scope, receive, send)

    return protected


def current_caller() -> Caller:
    """The caller of the request that is being served. Raises LookupError outside of one."""
    caller = _caller.get(None)
    if caller is None:
        raise LookupError(
            "There is no caller here. Call this within a request to a path that protect() guards."
        )
    return caller


@contextlib.contextmanager
def _known_as(caller: Caller | None, text: str, scope: Scope) -> Iterator[Scope]:
    """Make the caller known to `current_caller`, and to the official SDK and FastMCP where one is in use."""
    with contextlib.ExitStack() as stack:
        stack.callback(_caller.reset, _caller.set(caller))
        if "mcp.server" not in sys.modules:
            yield scope
            return
        from mcp.server.auth.middleware.auth_context import auth_context_var
        from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
        from mcp.server.auth.provider import AccessToken
        from starlette.authentication import AuthCredentials

        if caller is None:
            stack.callback(auth_context_var.reset, auth_context_var.set(None))
            yield scope
            return
        # All users of one client document share a client_id, so the SDK needs `subject` to tell them apart.
        user = AuthenticatedUser(
            AccessToken(
                token=text,
                client_id=caller.client_id,
                scopes=list(caller.scopes),
                expires_at=caller.claims["exp"],
                resource=caller.claims["aud"],
                subject=caller.id,
                claims=dict(caller.claims),
            )
        )
        stack.callback(auth_context_var.reset, auth_context_var.set(user))
        yield {**scope, "user": user, "auth": AuthCredentials(list(caller.scopes))}


def _checked(name: str, convert: Callable[[str], T], url: str) -> T:
    try:
        return convert(url)
    except ValueError as error:
        raise ValueError(f"The {name} URL {error}.") from None


def _several(name: str, values: Iterable[str]) -> list[str]:
    if isinstance(values, str):  # its letters would be taken one by one, and "/" would be a public path
        raise TypeError(f"{name} must be a list, such as [{values!r}].")
    return list(values)
