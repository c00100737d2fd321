"""One strict reading of HTTP URLs, so that a browser, a client and we all see the same host."""

import contextlib
import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlsplit

MAX_URL_LENGTH = 2000
_DEFAULT_PORTS = {"http": 80, "https": 443}
# RFC 3986 characters. Browsers and urlsplit disagree on the rest, such as a backslash or a tab.
_URL_CHARACTERS = re.compile(r"[A-Za-z0-9\-._~:/?\[\]@!$&'()*+,;=%]+")
_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?)(:[0-9]+)?")
# Browsers and resolvers read such a host as an IPv4 address: 2130706433, 127.1, 0x7f.1.
_ENDS_IN_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)\.?$")


class HttpUrl(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    query: str

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def is_loopback(self) -> bool:
        address = ip_literal(self.host)
        return address.is_loopback if address else self.host == "localhost"


def ip_literal(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def parse_http_url(text: str) -> HttpUrl:
    """Raise ValueError with a phrase that completes "The URL ...". It never quotes the URL."""
    if len(text) > MAX_URL_LENGTH:
        raise ValueError(f"must be at most {MAX_URL_LENGTH} characters long")
    if not _URL_CHARACTERS.fullmatch(text):
        raise ValueError("must have no fragment, spaces or other characters that need percent-encoding")
    try:
        parts = urlsplit(text)
        host, port = parts.hostname, parts.port
    except ValueError:
        raise ValueError("must have a valid host and port") from None
    if parts.scheme not in _DEFAULT_PORTS or not host:
        raise ValueError("must start with https:// or http:// and a host")
    if "@" in parts.netloc:
        raise ValueError("must not hold a user name or password")
    looks_numeric = parts.netloc.startswith("[") or _ENDS_IN_NUMBER.search(host)
    if not _AUTHORITY.fullmatch(parts.netloc.lower()) or (looks_numeric and not ip_literal(host)):
        raise ValueError("must have a valid host and port")
    port = _DEFAULT_PORTS[parts.scheme] if port is None else port
    return HttpUrl(parts.scheme, host, port, parts.path, parts.query)


def parse_secure_url(text: str) -> HttpUrl:
    url = parse_http_url(text)
    if url.scheme != "https" and not url.is_loopback:
        raise ValueError("must use https unless its host is loopback")
    return url


def canonical_origin(text: str) -> str:
    url = parse_http_url(text)
    if url.path not in ("", "/") or url.query:
        raise ValueError("must have no path or query")
    return url.origin


def canonical_issuer(text: str) -> str:
    parse_secure_url(text)
    return canonical_origin(text)


def canonical_resource(text: str) -> str:
    """The form in which spellings of one server are equal: host case, default port, final slash."""
    url = parse_secure_url(text)
    return url.origin + url.path.removesuffix("/") + (f"?{url.query}" if url.query else "")
