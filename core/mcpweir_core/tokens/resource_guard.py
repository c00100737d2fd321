"""The door of one MCP server: Origin check, token and DPoP checks, challenges and RFC 9728 metadata."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import quote, unquote

from mcpweir_core import asgi
from mcpweir_core.asgi import HeaderList, Headers, Message, Receive, Response, Scope, Send
from mcpweir_core.errors import UnavailableError
from mcpweir_core.interruption import Interruptible
from mcpweir_core.tokens import dpop, public_keys
from mcpweir_core.tokens.access_tokens import AccessTokens, Caller, InvalidTokenError, VerifiedToken
from mcpweir_core.tokens.bearer import (
    BEARER,
    DPOP,
    Presented,
    challenge,
    check_possession,
    presented_in,
    refusal_of,
)
from mcpweir_core.urls import canonical_origin, canonical_resource, parse_http_url

SCOPE_NAME = re.compile(r"[\x21\x23-\x5b\x5d-\x7e]+")  # RFC 6749 section 3.3

RELAYED = "mcpweir.relayed"  # in the scope of a request that another worker has admitted

Handler = Callable[[VerifiedToken, Headers, Scope, Receive, Send], Awaitable[None]]

_FOREIGN_ORIGIN = asgi.error_response(403, "forbidden_origin", "This Origin is not in allowed_origins.")


class ResourceGuard:
    def __init__(
        self,
        tokens: AccessTokens,
        resource: str,
        *,
        advertised_scopes: Iterable[str] = (),
        required_scopes: Iterable[str] = (),
        allowed_origins: Iterable[str] = (),
        on_refusal: Callable[[str, str, str], None] = lambda _event, _address, _why: None,
        require_dpop: bool = False,
        spend_proof: dpop.Spend | None = None,
    ) -> None:
        url = parse_http_url(resource)
        metadata_path = "/.well-known/oauth-protected-resource" + url.path.removesuffix("/")
        self.metadata_paths = (unquote(metadata_path), unquote(metadata_path) + "/")
        self._metadata_url = url.origin + metadata_path + (f"?{url.query}" if url.query else "")
        self._tokens = tokens
        self._on_refusal = on_refusal
        self._resource = canonical_resource(resource)
        self._origin = url.origin
        self._requires_dpop = require_dpop
        self._spend_proof = spend_proof or dpop.SpentProofs()
        self._required = frozenset(required_scopes)
        self._scopes = sorted(self._required.union(advertised_scopes))
        if not all(map(SCOPE_NAME.fullmatch, self._scopes)):
            raise ValueError("a scope must be one word of printable ASCII, with no quote or backslash")
        self._origins = {url.origin.encode(), *(canonical_origin(text).encode() for text in allowed_origins)}
        self._metadata = asgi.json_response(
            200,
            {
                "resource": resource,
                "authorization_servers": [tokens.trust.issuer],
                "bearer_methods_supported": ["header"],
                "dpop_signing_alg_values_supported": public_keys.ALGORITHMS,
                **({"dpop_bound_access_tokens_required": True} if require_dpop else {}),
                **({"scopes_supported": self._scopes} if self._scopes else {}),
            },
        )

    async def serve_metadata(self, scope: Scope, _receive: Receive, send: Send) -> None:
        if scope["method"] == "OPTIONS":
            response = asgi.preflight(asgi.read_headers(scope), b"GET")
        elif scope["method"] in ("GET", "HEAD"):
            response = self._metadata
        else:
            response = Response(405, [(b"allow", b"GET")])
        await response.send_to(send, [asgi.ANY_ORIGIN])

    async def serve(self, handler: Handler, scope: Scope, receive: Receive, send: Send) -> None:
        """Run `handler` for a caller with a good token, and for only as long as it is not revoked."""
        headers = asgi.read_headers(scope)
        origin = headers.get(b"origin")
        reply = _Reply(scope, send, _cors_headers(origin) if origin in self._origins else ())
        outcome = await self._admit(scope, headers)
        if isinstance(outcome, Response):
            await reply.end_with(outcome)
            return

        trust = self._tokens.trust

        def interrupt_if_ended() -> None:
            if trust.is_cut_off or self.is_revoked(outcome):
                work.interrupt()

        with Interruptible() as work:
            # A call may finish after its token has expired, but a standing stream must not outlive it.
            expiry = None
            if scope.get("method", "GET") == "GET" or headers.get(b"mcp-method") == b"subscriptions/listen":
                expiry = asyncio.get_running_loop().call_later(
                    outcome.expires_at - trust.now(), work.interrupt
                )
            trust.watchers.add(interrupt_if_ended)
            try:
                await handler(outcome, headers, scope, receive, reply.send)
            finally:
                trust.watchers.discard(interrupt_if_ended)
                if expiry:
                    expiry.cancel()
        if work.was_interrupted:
            revoked = self._refusal(InvalidTokenError("The token has ended."), outcome.caller)
            await reply.end_with(asgi.UNAVAILABLE if trust.is_cut_off else revoked)

    def is_revoked(self, token: VerifiedToken) -> bool:
        return self._tokens.trust.is_revoked(token.handles, token.sequence)

    async def _admit(self, scope: Scope, headers: Headers) -> VerifiedToken | Response:
        if b"origin" in headers:
            # Streamable HTTP, "Security & Endpoint": the defence against DNS rebinding.
            if headers[b"origin"] not in self._origins:
                return _FOREIGN_ORIGIN
            if scope.get("method") == "OPTIONS":
                return asgi.preflight(headers, b"GET, POST, DELETE")
        presented = presented_in(headers)
        if presented is None:
            # Clients that know only Bearer still find the metadata, and are then told what is missing.
            schemes = [BEARER, DPOP] if self._requires_dpop else [BEARER]
            description = "Send an access token in the Authorization header."
            return challenge(401, None, description, schemes, **self._directions)
        token = None
        try:
            token = await self._tokens.verify(presented.token, self._resource)
            if self._requires_dpop or presented.scheme == DPOP or "cnf" in token.caller.claims:
                await self._check_proof(presented, token.caller, scope)
        except (InvalidTokenError, dpop.InvalidProofError) as error:
            self._on_refusal("token.refused", (scope.get("client") or ("",))[0], str(error))
            return self._refusal(error, token.caller if token else None, presented.scheme)
        except UnavailableError:
            return asgi.UNAVAILABLE
        if not self._required.issubset(token.caller.scopes):
            return self.step_up(token.caller, self._required)
        return token

    async def _check_proof(self, presented: Presented, caller: Caller, scope: Scope) -> None:
        # The registered URL too, since a proxy in front may have changed the path.
        urls = (
            self._resource.partition("?")[0],
            self._origin + quote(scope["path"], "/:@!$&'()*+,;=").removesuffix("/"),
        )
        proof = check_possession(presented, caller, scope.get("method", "GET"), urls)
        if RELAYED not in scope:
            await self._spend_proof(proof)

    def step_up(self, caller: Caller, scopes: Iterable[str]) -> Response:
        directions = self._directions | {"scope": " ".join(sorted(set(scopes)))}
        schemes = [self._scheme_for(caller)]
        return challenge(
            403, "insufficient_scope", "The token lacks a required scope.", schemes, **directions
        )

    def _refusal(
        self, error: InvalidTokenError | dpop.InvalidProofError, caller: Caller | None, scheme: str = BEARER
    ) -> Response:
        return refusal_of(error, DPOP if scheme == DPOP else self._scheme_for(caller), **self._directions)

    def _scheme_for(self, caller: Caller | None) -> str:
        return DPOP if self._requires_dpop or (caller and "cnf" in caller.claims) else BEARER

    @property
    def _directions(self) -> dict[str, str]:
        return {"resource_metadata": self._metadata_url, "scope": " ".join(self._scopes)}


def _cors_headers(origin: bytes) -> HeaderList:
    return [
        (b"access-control-allow-origin", origin),
        (b"access-control-expose-headers", b"WWW-Authenticate, Mcp-Session-Id, MCP-Protocol-Version"),
        (b"vary", b"Origin"),
    ]


class _Reply:
    """Tracks how far an answer has come, so that it can be ended properly at any point."""

    __slots__ = ("_cors", "_ended", "_is_websocket", "_send", "_started")

    def __init__(self, scope: Scope, send: Send, cors: HeaderList) -> None:
        self._is_websocket = scope["type"] == "websocket"
        self._send = send
        self._cors = cors
        self._started: Message | None = None
        self._ended = False

    def send(self, message: Message) -> Awaitable[None]:
        kind = message["type"]
        if kind == "http.response.start":
            self._started = message
            if self._cors:
                own = [pair for pair in message.get("headers", ()) if pair[0].lower() != self._cors[0][0]]
                message = {**message, "headers": [*own, *self._cors]}
        elif kind == "websocket.close" or (kind == "http.response.body" and not message.get("more_body")):
            self._ended = True
        return self._send(message)

    async def end_with(self, response: Response) -> None:
        if self._ended:
            return
        if self._is_websocket:
            await self._send({"type": "websocket.close", "code": 1008})
        elif self._started is None:
            await response.send_to(self.send)
        elif (
            dict(self._started.get("headers", ())).get(b"content-type", b"").startswith(b"text/event-stream")
        ):
            await self._send({"type": "http.response.body", "body": b""})
        # Any other body is left unfinished, so that the client cannot take a part for the whole.
