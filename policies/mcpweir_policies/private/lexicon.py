"""Find values that are known already, also where a server has changed their case, spaces or punctuation."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice

from mcpweir_policies.private.values import Effort, Span, Value

UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, Japanese, Chinese, Korean

_TOKEN = re.compile(rf"[^\W\d_{UNSPACED}]+|\d+|[{UNSPACED}]")
_SEPARATORS = frozenset('",;:{}[]\n')  # between two values, and not within one that lacks them
_THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_HEAD = 3
_SHORTEST_NUMBER = 6
_SPELLINGS_TRIED = 8


class Lexicon:
    """One thread may change it while others search it."""

    def __init__(self, *, shortest: int | None = None, ignores_case: bool = False) -> None:
        """Without `shortest`, it keeps no value so short that it would turn up in any text by chance."""
        self._shortest, self._ignores_case = shortest, ignores_case
        self._values: dict[str, tuple[Value, ...]] = {}  # by their letters and digits
        self._lengths: dict[str, tuple[int, ...]] = {}  # by the first few of those
        self._head_sizes: frozenset[int] = frozenset()

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, value: Value) -> None:
        for key in self._keys(value):
            if value not in (known := self._values.get(key, ())):
                self._values[key] = (*known[: _SPELLINGS_TRIED - 1], value)
            if len(key) not in (lengths := self._lengths.get(head := key[:_HEAD], ())):
                self._lengths[head] = tuple(sorted((*lengths, len(key)), reverse=True))
                self._head_sizes |= {len(head)}

    def remove(self, value: Value) -> None:
        for key in self._keys(value):
            if others := tuple(each for each in self._values.get(key, ()) if each != value):
                self._values[key] = others
            else:
                self._values.pop(key, None)

    def _keys(self, value: Value) -> set[str]:
        text = value.text
        if value.is_literal and text in ("true", "false"):
            return set()
        forms = () if text.isascii() else (unicodedata.normalize(each, text) for each in ("NFC", "NFD"))
        keys = {"".join(_TOKEN.findall(each)).casefold() for each in (text, *forms)}
        keys |= {value.alias, f"0{value.alias}"} if value.alias else set()
        return {key for key in keys if len(key) >= (self._shortest or _telling_length(key))}

    def spans(self, words: "_Words", effort: Effort) -> Iterator[Span]:
        stream, edges, lengths_of = words.stream, words.edges, self._lengths
        for size in self._head_sizes:
            for at in [each for each in edges if stream[each : each + size] in lengths_of]:
                lengths = lengths_of[stream[at : at + size]]
                effort.spend(len(lengths) / 200)
                for length in (each for each in lengths if at + each in edges):
                    effort.spend(length / 20_000)
                    if values := self._values.get(stream[at : at + length]):
                        effort.spend(0.1 + sum(len(each.text) for each in values) / 1000)
                        if span := self._span(words.text, *words.place(at, at + length), values):
                            yield span
                            break

    def _span(self, text: str, start: int, end: int, values: Sequence[Value]) -> Span | None:
        for value in values:  # as it is known, with any + or ( before it
            lead = first.start() if (first := _TOKEN.search(value.text)) else 0
            if start >= lead and text.startswith(value.text, start - lead):
                return Span(start - lead, start - lead + len(value.text), value)
        spelled = text[start:end]
        separators = set() if _THOUSANDS.fullmatch(spelled) else _SEPARATORS.intersection(spelled)
        for value in values:
            is_name = value.text.isalpha() and not self._ignores_case  # "Will" is a name, and "will" is not
            is_apart = any(each not in value.text for each in separators)
            if not is_apart and (not is_name or (spelled.isalpha() and not spelled.islower())):
                # A value of its own: a.b@example.com is not ab@example.com, and must not be restored as it.
                return Span(start, end, Value(value.label, spelled))
        return None


class _Words:
    def __init__(self, text: str) -> None:
        self.text = text
        tokens = "\0".join(_TOKEN.findall(text)).casefold().split("\0")
        self.stream = "".join(tokens)
        # A value starts and ends with a token. For each such place in the stream, the token's number.
        self.edges = dict(zip(accumulate(map(len, tokens), initial=0), range(len(tokens) + 1), strict=True))
        self._matches = _TOKEN.finditer(text)
        self._places: list[tuple[int, int]] = []

    def place(self, start: int, end: int) -> tuple[int, int]:
        first, after = self.edges[start], self.edges[end]
        self._places += map(re.Match.span, islice(self._matches, max(after - len(self._places), 0)))
        return self._places[first][0], self._places[after - 1][1]


def known_in(text: str, lexicons: Iterable[Lexicon], effort: Effort) -> Iterator[Span]:
    words = _Words(text)
    for lexicon in lexicons:
        yield from lexicon.spans(words, effort)


def is_elusive(value: Value) -> bool:
    """Whether a user's lexicon may pass it over, since it is short or reads like a common word."""
    return value.text.isalpha() or len("".join(_TOKEN.findall(value.text[:100]))) < _SHORTEST_NUMBER


def _telling_length(key: str) -> int:
    return _SHORTEST_NUMBER if key.isdigit() else _HEAD if key.isascii() else 2
