"""The ways in which a server might read one resource URI. A rule has to hold for all of them."""

import posixpath
import re
from urllib.parse import unquote

_DECODING_ROUNDS = 3
_CONTROLS_AND_SPACE = "".join(map(chr, range(0x21)))
# Some servers resolve ".." below the host, and others take the host for the first segment.
_ROOTS = (re.compile(r"([^:/?#]+:(//[^/]*)?)?"), re.compile(r"([^:/?#]+:/*)?"))
_LOCAL_FILE = re.compile(r"^file:(//localhost)?(?=/[^/])", re.IGNORECASE)


def readings(uri: str) -> set[str]:
    return spellings(uri) | spellings(re.split(r"[?#]", uri, maxsplit=1)[0])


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
