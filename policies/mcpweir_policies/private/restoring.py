"""Put the real values back into a call's arguments."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from mcpweir_core import strict_json
from mcpweir_core.text import visible
from mcpweir_core.wire.messages import MAX_REQUEST_BYTES, Json
from mcpweir_policies.private.lexicon import UNSPACED
from mcpweir_policies.private.named_fields import LITERAL, is_json
from mcpweir_policies.private.section import Private, Restore
from mcpweir_policies.private.table import Table
from mcpweir_policies.private.values import Value
from mcpweir_policies.tool_schema import ToolSchema

_LETTER = re.compile(rf"[^\W_{UNSPACED}]")
_ESCAPE_BEFORE = re.compile(r"(?:(?<!\\)\\[nrt]|%[02][0-9A-Fa-f]|%3[A-Fa-f])$")


class PlaceholderError(Exception):
    """Its message is for the model, and holds no real value."""


class Restoration:
    def __init__(
        self, section: Private, entries: Sequence[Restore], table: Table, schema: ToolSchema | None
    ) -> None:
        self.values: set[Value] = set()
        # An error about the arguments quotes keys, and a server may read a text as JSON with keys of its own.
        self.may_be_keys = False
        self._placeholder, self._table, self._schema = section.placeholder, table, schema
        self._paths = [path for each in entries for path in each.arguments or ["."]]
        self._room = MAX_REQUEST_BYTES
        self._types: dict[tuple[str, ...], str] = {}

    def of(self, arguments: Json) -> Json:
        restored: Json = self._restored(arguments, ())
        return restored

    def _restored(self, value: Any, keys: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [self._restored(each, keys) for each in value]
        if isinstance(value, dict):
            copy = {self._text(key, keys): self._restored(item, (*keys, key)) for key, item in value.items()}
            if len(copy) < len(value):
                raise PlaceholderError("Two keys would be the same once their placeholders are filled in.")
            self.may_be_keys |= copy.keys() != value.keys()
            return copy
        if not isinstance(value, str):
            return value
        text, whole = self._text(value, keys), self._placeholder.fullmatch(value)
        if whole and re.fullmatch(LITERAL, text) and self._is_literal(self._value(whole[1]), keys):
            with contextlib.suppress(ValueError):  # such as 0123
                return strict_json.loads(text.encode())
        return text

    def _text(self, text: str, keys: tuple[str, ...]) -> str:
        if not (first := self._placeholder.search(text)):
            return text
        if not any(_is_below(keys, path) for path in self._paths):
            places = ", ".join(repr(visible(each, 100)) for each in self._paths)
            raise PlaceholderError(f"[{first[1]}] can stand only in {places} of this tool.")
        is_in_json, end = is_json(text), -1

        def fill(found: re.Match[str]) -> str:
            nonlocal end
            # Joined to other letters, the value would not be recognised in what the server sends back.
            before, after = (
                text[max(found.start() - 4, 0) : found.start()],
                text[found.end() : found.end() + 1],
            )
            is_joined = _joins(before[-1:]) and not _ESCAPE_BEFORE.search(before)
            if is_joined or _joins(after) or found.start() == end:
                raise PlaceholderError(f"[{found[1]}] must stand apart from other letters and digits.")
            end, value = found.end(), self._value(found[1])
            self.values.add(value)
            self._room -= len(value.text)
            if self._room < 0:
                raise PlaceholderError("With their real values, the arguments exceed the limit of 4 MiB.")
            if found[0].startswith("%"):
                return quote(value.text, safe="")
            return json.dumps(value.text, ensure_ascii=False)[1:-1] if is_in_json else value.text

        filled = self._placeholder.sub(fill, text)
        self.may_be_keys |= filled.lstrip().startswith(("{", "["))
        return filled

    def _value(self, name: str) -> Value:
        value = self._table.value_of(name)
        if value is None:
            raise PlaceholderError(
                f"[{name}] is not one of your placeholders, or has expired. Read the data again."
            )
        if not value.text.isascii() and re.search("[\ud800-\udfff]", value.text):
            raise PlaceholderError(f"[{name}] stands for a text that is not valid Unicode.")
        return value

    def _is_literal(self, value: Value, keys: tuple[str, ...]) -> bool:
        """As the tool wants it, or else as it was read."""
        if keys not in self._types:
            forms = self._schema.forms_of(keys) if self._schema else None
            self._types[keys] = " ".join(str(form.get("type")) for form in forms or ())
        takes_text = "string" in self._types[keys]
        takes_literal = any(each in self._types[keys] for each in ("integer", "number", "boolean"))
        return value.is_literal if takes_text == takes_literal else takes_literal


def _is_below(keys: tuple[str, ...], path: str) -> bool:
    wanted = [] if path == "." else path.split(".")
    return len(keys) >= len(wanted) and all(
        each in ("*", key) for each, key in zip(wanted, keys, strict=False)
    )


def _joins(character: str) -> bool:
    return bool(character and (_LETTER.match(character) or unicodedata.category(character)[0] == "M"))
