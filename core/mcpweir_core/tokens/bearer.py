"""Bearer tokens in requests, and challenges in answers (RFC 6750)."""

from mcpweir_core.asgi import Headers, Response, error_response


def bearer_token(headers: Headers) -> str | None:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip().decode("latin-1") if scheme.lower() == b"bearer" else None


def challenge(status: int, error: str | None, description: str, **parameters: str) -> Response:
    """Section 3.1: a request that sent no token is told no error code."""
    if error:
        parameters = {"error": error, "error_description": description, **parameters}
    value = ", ".join(f'{name}="{text}"' for name, text in parameters.items() if text)
    header = (b"www-authenticate", f"Bearer {value}".rstrip().encode())
    return error_response(status, error or "unauthorized", description, [header])
