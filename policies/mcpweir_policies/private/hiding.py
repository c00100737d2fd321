"""Find the private values in one message, and then write placeholders in their place."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from mcpweir_core.wire.messages import Json
from mcpweir_policies.definitions import Definition
from mcpweir_policies.private.detectors import Detector
from mcpweir_policies.private.escapes import Layer, layers_of
from mcpweir_policies.private.lexicon import Lexicon, known_in
from mcpweir_policies.private.messages import Visitor, walked
from mcpweir_policies.private.named_fields import LITERAL, STRING, NamedFields, is_json
from mcpweir_policies.private.schemas import declared_keys
from mcpweir_policies.private.section import Hide, Private, PrivateEntry
from mcpweir_policies.private.values import MAX_CHARACTERS, Effort, Span, UninspectableError, Value

_LOOK_ALIKE = ""  # as a label
_JSON_LEAF = re.compile(rf"{STRING}|({LITERAL})")

Names = Mapping[tuple[str, str], str]


class Search:
    """First the fields and the detectors, and then each value that they or earlier messages have given."""

    def __init__(
        self,
        section: Private,
        entries: Sequence[PrivateEntry],
        known: Lexicon | None,
        restored: Iterable[Value],
        tools: Iterable[Definition],
    ) -> None:
        """`tools` are those whose result it is."""
        self._public_keys = declared_keys(each.listed for each in tools)
        hiding = [each for each in entries if isinstance(each, Hide)]
        self._section = section
        self._effort = Effort()
        kinds = {kind for each in hiding for kind in each.detect}
        self._detector = Detector(kinds, section.phone_regions, self._effort)
        self._fields = NamedFields(field for each in hiding for field in each.fields or ())
        self._allows_binary = all(each.allow_binary for each in entries)
        self._known = known
        self._room = MAX_CHARACTERS if entries or known else math.inf  # look-alikes alone are quick to find
        self._nearby = Lexicon(shortest=2)
        self._echoes = Lexicon(shortest=1, ignores_case=True)
        for value in restored:
            self._echoes.add(value)
        self._texts: dict[str, tuple[list[Layer], list[Span]]] = {}
        self._field_values: dict[tuple[str, str], Value] = {}

    def run(self, message: Json) -> "Findings":
        walk = partial(
            walked,
            message,
            fields=self._fields,
            public_keys=self._public_keys,
            allows_binary=self._allows_binary,
        )
        walk(self)
        lexicons = [each for each in (self._echoes, self._known, self._nearby) if each]
        found = {}
        for text, (layers, spans) in self._texts.items():
            if lexicons and not any(each.end - each.start == len(text) for each in spans):
                for layer in reversed(layers):  # so that a value is kept without its escapes
                    spans += map(layer.located, known_in(layer.text, lexicons, self._effort))
            if spans:
                found[text] = _with_json_kept(text, _merged(text, spans))
        return Findings(walk, found, self._field_values)

    def text(self, text: str, /, *, is_uri: bool = False) -> str:
        if text not in self._texts:
            self._read(text)
            layers = layers_of(text, self._effort)
            named = list(self._fields.spans(layers, self._effort)) if self._fields else []
            spans = [*map(layers[-1].located, self._detector.spans(layers[-1].text)), *named]
            for span in _merged(text, spans):
                self._nearby.add(span.value)
            for layer in layers if "_" in layers[-1].text else ():
                for fake in self._section.placeholder.finditer(layer.text):
                    spans.append(layer.located(Span(*fake.span(), Value(_LOOK_ALIKE, fake[1]))))
            self._effort.spend(len(spans) / 10)
            self._texts[text] = layers, spans
        return text

    def number(self, number: float, /) -> float | str:
        spans = self._texts[self.text(_digits(number))][1]
        spans[:] = [each._replace(value=each.value._replace(is_literal=True)) for each in spans]
        return number

    def field(self, label: str, value: str | float, /) -> str:
        text = value if isinstance(value, str) else json.dumps(value)
        if (label, text) not in self._field_values:
            self._read(text)
            # A field that holds just an email is that email, and has the same placeholder everywhere.
            whole = [each.value for each in self._detector.spans(text) if each.value.text == text]
            found = (*whole, Value(label, text))[0]._replace(is_literal=not isinstance(value, str))
            self._field_values[label, text] = found
            self._nearby.add(found)
        return text

    def _read(self, text: str) -> None:
        self._room -= len(text)
        if self._room < 0:
            raise UninspectableError("it exceeds the limit of 8 MiB of text to search for private data")


class Findings:
    def __init__(
        self,
        walk: Callable[[Visitor], Json],
        spans: dict[str, list[Span]],
        fields: dict[tuple[str, str], Value],
    ) -> None:
        self._walk, self._spans, self._fields = walk, spans, fields
        self._names: Names = {}
        values = [*fields.values(), *(span.value for each in spans.values() for span in each)]
        self.values = list({each.key: each for each in values if each.label != _LOOK_ALIKE}.values())

    def rewritten(self, names: Names) -> Json:
        self._names = names
        return self._walk(self)

    def text(self, text: str, /, *, is_uri: bool = False) -> str:
        pieces, position = list[str](), 0
        for start, end, value in self._spans.get(text, ()):
            if value.label == _LOOK_ALIKE:
                name = f"({value.text})"
            else:
                name = f"%5B{self._names[value.key]}%5D" if is_uri else f"[{self._names[value.key]}]"
            pieces += (text[position:start], f'"{name}"' if isinstance(value, _Bare) else name)
            position = end
        return "".join([*pieces, text[position:]]) if pieces else text

    def number(self, number: float, /) -> float | str:
        digits = _digits(number)
        is_private = any(each.value.text == digits for each in self._spans.get(digits, ()))
        return self.text(digits) if is_private else number

    def field(self, label: str, value: str | float, /) -> str:
        found = self._fields[label, value if isinstance(value, str) else json.dumps(value)]
        return f"[{self._names[found.key]}]"


class _Bare(Value):
    """A number within a JSON text, whose placeholder needs quotes."""


def _digits(number: float) -> str:
    return str(int(number) if isinstance(number, float) and number.is_integer() else number)


def _merged(text: str, spans: list[Span]) -> list[Span]:
    """Spans that overlap become one, so that no part of either is left. Of two alike, the earlier counts."""
    merged: list[Span] = []
    grown: set[int] = set()
    for span in sorted(spans, key=lambda each: (each.start, -each.end)) if len(spans) > 1 else spans:
        if not merged or span.start >= merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            last = merged[-1]
            merged[-1] = Span(last.start, span.end, last.value if last.value.label else span.value)
            grown.add(len(merged) - 1)
    for index in grown:
        start, end, value = merged[index]
        merged[index] = Span(start, end, Value(value.label, text[start:end]))
    return merged


def _with_json_kept(text: str, spans: list[Span]) -> list[Span]:
    """A text that was JSON stays JSON."""
    if not any(re.fullmatch(LITERAL, each.value.text) for each in spans) or not is_json(text):
        return spans
    literals = (each for each in _JSON_LEAF.finditer(text) if each[1])
    kept: list[Span] = []
    literal = next(literals, None)
    for span in spans:
        while literal and literal.end() <= span.start:
            literal = next(literals, None)
        if literal and literal.start() <= span.start:
            span = Span(*literal.span(), _Bare(span.value.label, literal[0], True, span.value.alias))
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return kept
