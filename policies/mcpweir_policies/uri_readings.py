"""The ways in which a server might read one resource URI. A rule has to hold for all of them."""

import posixpath
import re
from urllib.parse import unquote

_DECODING_ROUNDS = 3
_PARTS = re.compile(r"([^:/?#]+:(?://[^/]*)?)?(.*)", re.DOTALL)


def readings(uri: str) -> set[str]:
    found = {uri}
    # URL parsers drop these before anything else.
    text = re.sub(r"[\t\r\n]", "", uri).strip("".join(map(chr, range(0x21))))
    for form in (text, re.split(r"[?#]", text, maxsplit=1)[0]):
        found.add(_resolved(form))
        for _ in range(_DECODING_ROUNDS):
            form = unquote(form)
            found.add(_resolved(form))
    return found


def _resolved(uri: str) -> str:
    """Without dot segments, doubled slashes or backslashes."""
    start, path = _PARTS.split(uri.replace("\\", "/"), maxsplit=1)[1:3]
    if start and start.lower() in ("file:", "file://localhost"):
        start = "file://"
    if not path:
        return start or ""
    resolved = posixpath.normpath(re.sub("/+", "/", path))
    return (start or "") + resolved + ("/" if path.endswith("/") and resolved != "/" else "")
