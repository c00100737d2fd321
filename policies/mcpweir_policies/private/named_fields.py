"""The fields that a policy names: in JSON, and in text that holds JSON or `name: value` pairs."""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial

from mcpweir_policies.private.escapes import Layer
from mcpweir_policies.private.section import label_of
from mcpweir_policies.private.values import Effort, Span, Value

STRING = r'"(?:[^"\\\n]|\\.)*+"?'  # one that was cut short ends with its line
LITERAL = r"-?\d[\d.eE+-]*+|true\b|false\b"

_QUOTED = rf"{STRING}|'(?:[^'\\\n]|\\.)*+'?"
_PIECE = re.compile(
    rf"(?P<text>{_QUOTED})(?P<key>\s*+:)?|(?P<literal>{LITERAL})|(?P<open>[{{\[])|(?P<close>[}}\]])"
)
_STRUCTURE = re.compile(rf"(?P<text>{STRING})(?P<key>\s*+:)?|(?P<open>[{{\[])|(?P<close>[}}\]])")
_NICKNAME = r' \\{0,7}"\w[^"\\\r\n]{0,40}+\\{0,7}"'
_PLAIN = re.compile(rf"""(?:{_NICKNAME}|(?![,;] ?[\w ]{{1,30}}[:=]|&\w{{1,30}}=|\\[nr])[^\r\n"|}}])*+""")
_OPENING = re.compile(r"[\w.]{0,60}+\(|[\[{]")
_BRACKET = re.compile(r'(?P<open>[(\[{])|(?P<close>[)\]}])|\\.|"')
_NOTHING = re.compile(r"(?:null|None)\b")
_LONGEST_KEY = 200
_OF_NO_NAME = re.compile(r"[\W_]+")


def folded(key: str) -> str:
    """firstName, first_name and "First name" are one key."""
    return _folded(key) if len(key) <= _LONGEST_KEY else key


@lru_cache(4096)
def _folded(key: str) -> str:
    return key if key == "*" else _OF_NO_NAME.sub("", key).casefold()


class NamedFields:
    """A path fits at any depth, since SDKs wrap results in keys of their own."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: dict[str, list[tuple[tuple[str, ...], str]]] = {}
        for path in paths:
            *above, name = map(folded, path.rstrip(".*").split("."))
            self._paths.setdefault(name, []).append((tuple(above), label_of(path)))
        self._has_parents = any(above for each in self._paths.values() for above, _ in each)
        names = "|".join("[ _-]?".join(map(re.escape, name)) for name in self._paths)
        self._key = re.compile(
            rf"""(?:^|[,;|({{\["'?&*>#•\t]|[-)] |\d\. | (?=\w{{1,60}}+=)) {{0,40}}+"""
            rf"""(?P<name>{names})(?P<quote>["']?)\*{{0,2}}"""
            r"""(?:(?<=["'])\s{0,40}+:\s{0,80}+|[ \t]{0,40}+[:=]\*{0,2}[ \t]{0,40}+)""",
            re.IGNORECASE | re.MULTILINE,
        )

    def __bool__(self) -> bool:
        return bool(self._paths)

    def label_at(self, keys: Sequence[str]) -> str | None:
        for above, label in self._paths.get(folded(keys[-1]), ()):
            parents = keys[-1 - len(above) : -1]
            if len(parents) == len(above) and all(
                wanted in ("*", folded(key)) for wanted, key in zip(above, parents, strict=True)
            ):
                return label
        return None

    def spans(self, layers: Sequence[Layer], effort: Effort) -> Iterator[Span]:
        others = self._other_keys(layers[0].text) if self._has_parents else set()
        seen = set(others)
        for layer in layers:
            position, is_in_json = 0, cache(partial(is_json, layer.text))
            while key := self._key.search(layer.text, position):
                effort.spend(0.1)
                position = key.end()
                if (place := layer.origin(key.start("name"))) not in seen:
                    seen.add(place)
                    label = next(iter(self._paths.get(folded(key["name"]), ())), ((), "FIELD"))[1]
                    skip = partial(_past_brackets, layer.text, position, effort, is_in_json)
                    spans, position = _value_at(
                        layer.text, position, skip, label, is_quoted=bool(key["quote"])
                    )
                    yield from map(layer.located, spans)

    def _other_keys(self, text: str) -> set[int]:
        """In JSON, the keys that have the right name but other parents. In other text all count."""
        others: set[int] = set()
        keys: list[str] = []
        for piece in _STRUCTURE.finditer(text) if is_json(text) else ():
            if piece["open"]:
                keys.append("")
            elif piece["close"]:
                keys.pop()
            elif piece["key"]:
                keys[-1] = piece["text"][1:-1]
                if folded(keys[-1]) in self._paths and not self.label_at(
                    [each for each in keys[-64:] if each]
                ):
                    others.add(piece.start() + 1)
        return others


def is_json(text: str) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return text.lstrip()[:1] in ("{", "[") and json.loads(text) is not None
    return False


def _value_at(
    text: str, start: int, past_brackets: Callable[[], int], label: str, *, is_quoted: bool
) -> tuple[list[Span], int]:
    """Each leaf of the value after a key, and where it ends. After a key in quotes, it is JSON or Python."""
    if _NOTHING.match(text, start):
        return [], start
    first = _PIECE.match(text, start)
    if not first or first["close"] or not (first["text"] or is_quoted):
        end = past_brackets()
        words = text[start : plain.end() if (plain := _PLAIN.match(text, end)) else end].rstrip(" \t,;*")
        return [Span(start, start + len(words), Value(label, words))] * bool(words), start + len(words)
    spans, depth = [], 0
    for piece in _PIECE.finditer(text, start):
        depth += bool(piece["open"]) - bool(piece["close"])
        if piece["literal"]:
            spans.append(Span(*piece.span(), Value(label, piece[0], is_literal=True)))
        elif piece["text"] and not (piece["key"] and depth) and (inner := _unquoted(piece["text"])):
            spans.append(
                Span(piece.start() + 1, piece.start() + 1 + len(inner), Value(label, _unescaped(inner)))
            )
        if depth <= 0:
            return spans, piece.end()
    return spans, len(text)


def _past_brackets(text: str, start: int, effort: Effort, is_in_json: Callable[[], bool]) -> int:
    """Where an object such as Name(first='Ada', last='Lovelace') ends, if one starts here."""
    if not _OPENING.match(text, start):
        return start
    depth = 0
    for piece in _BRACKET.finditer(text, start):
        effort.spend(0.2)
        if piece[0] == '"' and is_in_json():  # the text that holds it ends here
            effort.spend((piece.end() - start) / 1000)
            return start
        depth += bool(piece["open"]) - bool(piece["close"])
        if depth <= 0:
            return piece.end()
    effort.spend((len(text) - start) / 1000)
    return start


def _unquoted(text: str) -> str:
    return text[1:].removesuffix(text[0])


def _unescaped(text: str) -> str:
    with contextlib.suppress(ValueError):
        return str(json.loads(f'"{text}"')) if "\\" in text else text
    return text.replace("\\'", "'")
