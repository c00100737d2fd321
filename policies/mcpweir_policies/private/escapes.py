"""Read a text without the escapes of JSON, URLs and HTML, and find the way back to the original."""

import html
import json
import re
from bisect import bisect_left
from functools import lru_cache
from urllib.parse import unquote

from mcpweir_policies.private.values import Effort, Span

_MAX_LAYERS = 6
_BYTE = r"%[89ABab][0-9A-Fa-f]"
_ESCAPE = re.compile(
    r"""\\(?:u[Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f][0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|["'\\/bfnrt])"""
    rf"|%(?:[0-7][0-9A-Fa-f]|[CDcd][0-9A-Fa-f]{_BYTE}|[Ee][0-9A-Fa-f](?:{_BYTE}){{2}}|[Ff][0-4](?:{_BYTE}){{3}})"
    r"|&#?[0-9A-Za-z]{2,8};"
)


class Layer:
    def __init__(self, text: str, outer: "Layer | None" = None) -> None:
        self.text = text
        self._outer = outer
        self._places: list[int] = []  # of each character that was an escape
        self._shifts = [0]  # how much longer the outer text is, before each of them and after the last

    def origin(self, index: int) -> int:
        if self._outer is None:
            return index
        return self._outer.origin(index + self._shifts[bisect_left(self._places, index)])

    def located(self, span: Span) -> Span:
        return Span(self.origin(span.start), self.origin(span.end), span.value) if self._outer else span

    def inner(self) -> "Layer | None":
        layer = Layer("", self)

        def decode(escape: re.Match[str]) -> str:
            if len(character := _decoded(escape[0])) != 1:
                return escape[0]
            layer._places.append(escape.start() - layer._shifts[-1])
            layer._shifts.append(layer._shifts[-1] + len(escape[0]) - 1)
            return character

        layer.text = _ESCAPE.sub(decode, self.text)
        return layer if layer._places else None


def layers_of(text: str, effort: Effort) -> list[Layer]:
    """The text as it stands comes first."""
    layers = [Layer(text)]
    while len(layers) < _MAX_LAYERS and _ESCAPE.search(layers[-1].text) and (inner := layers[-1].inner()):
        effort.spend((len(layers[-1].text) - len(inner.text)) / 100)
        layers.append(inner)
    return layers


@lru_cache(4096)
def _decoded(escape: str) -> str:
    if escape[0] == "\\":
        return "'" if escape == "\\'" else str(json.loads(f'"{escape}"'))
    return unquote(escape) if escape[0] == "%" else html.unescape(escape)
