"""Turn a function into an ASGI endpoint with the OAuth error format and CORS."""

from collections.abc import Awaitable, Callable

from authlib.oauth2.base import OAuth2Error

from mcpweir_core import asgi
from mcpweir_core.asgi import App, Headers, Receive, Response, Scope, Send
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.counters import LimitReachedError
from mcpweir_core.tokens.dpop import InvalidProofError

Handler = Callable[[Scope, Headers, Receive], Awaitable[Response]]

_CORS = [asgi.ANY_ORIGIN, (b"access-control-expose-headers", b"WWW-Authenticate, Retry-After")]
_BASIC_CHALLENGE = [(b"www-authenticate", b'Basic realm="mcpweir"')]


def endpoint(handler: Handler, *methods: str, cors: bool = True) -> App:
    allowed = ", ".join(methods).encode()
    wrong_method = asgi.error_response(405, "invalid_request", f"Use {methods[0]}.", [(b"allow", allowed)])
    cors_headers = _CORS if cors else []

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        headers = asgi.read_headers(scope)
        try:
            if scope["method"] in methods:
                response = await handler(scope, headers, receive)
            else:
                response = (
                    asgi.preflight(headers, allowed)
                    if cors and scope["method"] == "OPTIONS"
                    else wrong_method
                )
        except OAuth2Error as error:
            challenge = _BASIC_CHALLENGE if error.status_code == 401 else []
            response = asgi.json_response(error.status_code, dict(error.get_body()), challenge)
        except InvalidProofError as error:
            response = asgi.error_response(400, "invalid_dpop_proof", str(error))
        except LimitReachedError as error:
            response = asgi.error_response(
                429,
                "temporarily_unavailable",
                f"The rate limit for this address is reached. Try again in {error.retry_after} seconds.",
                [(b"retry-after", b"%d" % error.retry_after)],
            )
        except UnavailableError:
            response = asgi.UNAVAILABLE
        except asgi.DisconnectedError:
            return
        await response.send_to(send, cors_headers)

    return app
