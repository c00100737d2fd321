"""The ways in which a server might read one resource URI. A rule has to hold for all of them."""

import contextlib
import posixpath
import re
from urllib.parse import unquote

from pydantic_core import Url

_DECODING_ROUNDS = 3
_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_CONTROLS_AND_SPACE = "".join(map(chr, range(0x21)))
# Some servers resolve ".." below the host, and others take the host for the first segment.
_ROOTS = (re.compile(r"([^:/?#]+:(//[^/]*)?)?"), re.compile(r"([^:/?#]+:/*)?"))
_LOCAL_FILE = re.compile(r"^file:(//localhost)?(?=/[^/])", re.IGNORECASE)


def readings(uri: str) -> set[str]:
    return spellings(uri) | spellings(re.split(r"[?#]", uri, maxsplit=1)[0])


def aliases(uris: set[str]) -> set[str]:
    """Other URIs that might name the same thing. They count against a denial, but need no grant."""
    found = set(uris)
    for uri in uris:
        with contextlib.suppress(ValueError):  # the WHATWG reading, without its user or a file's host
            url = Url(uri)
            host = "" if url.scheme == "file" else url.host
            ports = {f":{url.port}" if url.port else ""}
            if url.port == _DEFAULT_PORTS.get(url.scheme):
                ports.add("")
            for port in ports if host is not None else ():
                found |= spellings(f"{url.scheme}://{host}{port}{url.path or ''}")
    return {uri.rstrip("/") + end for uri in found for end in ("", "/")}


def spellings(uri: str) -> set[str]:
    """The URI as it is, and with its escapes, dot segments, doubled slashes and backslashes resolved."""
    found = {uri}
    text = re.sub(r"[\t\r\n]", "", uri).strip(_CONTROLS_AND_SPACE)  # URL parsers drop these first
    for _ in range(_DECODING_ROUNDS + 1):
        plain = _LOCAL_FILE.sub("file://", text.replace("\\", "/"))
        found.update(_resolved(plain, root) for root in _ROOTS)
        if "%" not in text:
            break
        text = unquote(text)
    return found


def _resolved(uri: str, root_pattern: re.Pattern[str]) -> str:
    path = root_pattern.sub("", uri, count=1)
    root = re.sub("/{4,}", "///", uri[: len(uri) - len(path)])
    resolved = posixpath.normpath("/" + path.lstrip("/"))
    if path.endswith("/") and resolved != "/":
        resolved += "/"
    return root + (resolved if path.startswith("/") else resolved[1:])
