"""Which redirect URIs a client may have, and which requests match them (RFC 8252)."""

import re
from collections.abc import Collection, Iterable

from mcpweir_core.urls import HttpUrl, parse_http_url, parse_secure_url

# MCP allows only https and loopback. These clients cannot sign in without an exception.
KNOWN_PRIVATE_URIS = frozenset({"cursor://anysphere.cursor-mcp/oauth/callback"})

_NEVER = frozenset({"http", "https", "javascript", "vbscript", "data", "file", "blob", "about", "filesystem"})
_PRIVATE_URI = re.compile(r"([a-z][a-z0-9+.-]*):/[A-Za-z0-9\-._~:/?=&%]+")


def check_private_uri(uri: str) -> str:
    match = _PRIVATE_URI.fullmatch(uri)
    if not match or match[1] in _NEVER:
        raise ValueError("must be a whole URI in an application's own scheme, such as myapp://oauth/callback")
    return uri


def is_acceptable(uri: str, private_uris: Collection[str]) -> bool:
    try:
        return uri in private_uris or bool(parse_secure_url(uri))
    except ValueError:
        return False


def matches(requested: str, registered: Iterable[str]) -> bool:
    """Exact, except that a loopback URI may use any port (section 7.3)."""
    portless = _without_port(requested)
    return any(uri == requested or (portless and _without_port(uri) == portless) for uri in registered)


def is_on_device(uri: str) -> bool:
    """True if the code goes to a program on the person's computer, which any program there could pose as."""
    return not uri.lower().startswith(("http:", "https:")) or parse_http_url(uri).is_loopback


def destination(uri: str) -> str:
    """Where the browser will go, for people to read."""
    if uri.lower().startswith(("http:", "https:")):
        return parse_http_url(uri).authority
    return "/".join(uri.split("/")[:3])


def _without_port(uri: str) -> HttpUrl | None:
    try:
        url = parse_http_url(uri)
    except ValueError:
        return None
    return url._replace(port=0, path=url.path or "/") if url.is_loopback else None
