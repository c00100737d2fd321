"""The narrowest JSON Schema that keeps the harmful values of one argument out, and lets the others in."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import jsonschema_rs

from mcpweir_core.wire.messages import Json
from mcpweir_fuzz.canaries import CANARY
from mcpweir_fuzz.shielding.naming import is_any_key
from mcpweir_fuzz.slots import Slot

FORMS: list[Json] = [
    *({"format": each} for each in ("date", "date-time", "time", "duration", "uuid", "email", "uri")),
    {"pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d)?$"},
    {"pattern": r"^#[0-9A-Fa-f]{6}$"},
    {"pattern": r"^\d{1,9}$"},
    {"pattern": r"^\d{1,9}(\.\d{1,9})?$"},
]
_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}
_KINS = (r"\n\r", "\U00010000-\U0010ffff", r"\u0080-\u00ff", r"\u0100-\uffff")
_LARGE = (2**53, 2**31 - 1, 10**6)


def admits(schema: Json, value: Any) -> bool:
    try:
        return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True).is_valid(value)
    except ValueError:  # a lone surrogate, which the gateway refuses in any argument
        return False


def form_of(values: Sequence[Any]) -> Json | None:
    texts = [each for each in values if isinstance(each, str) and each]
    return next((form for form in FORMS if texts and all(admits(form, each) for each in texts)), None)


def separating(harmful: Sequence[Any], harmless: Sequence[Any], *, is_parsed: bool) -> Json | None:
    """`is_parsed` if the argument is no free text. None if nothing tells a harmful value from the rest."""
    parts: list[Json] = []
    characters = ""
    for value in sorted(harmful, key=lambda each: len(_odd_characters(each))):
        if not admits(_all_of([*parts, *_without(characters, harmless)]), value):
            continue
        fitting = (each for each in _candidates(value, harmless, is_parsed) if not admits(each, value))
        found = next((each for each in fitting if all(admits(each, one) for one in harmless)), None)
        own = "".join(
            each
            for each in _odd_characters(value)
            if not any(each in str(one) for one in harmless if isinstance(one, str))
        )
        if own and (found is None or "not" in found):
            characters += own
        elif found:
            parts.append(found)
        else:
            return None
    return _all_of([*parts, *_without(characters, harmless)])


def nested(slot: Slot, schema: Json) -> Json:
    """The schema of the whole arguments that says this of the slot."""
    while slot.parent:
        if is_any_key(slot):
            schema = {"additionalProperties": schema}
        else:
            schema = (
                {"items": schema} if isinstance(slot.path[-1], int) else {"properties": {slot.key: schema}}
            )
        slot = slot.parent
    return schema


def _candidates(value: Any, harmless: Sequence[Any], is_parsed: bool) -> Iterator[Json]:
    kinds = sorted({_TYPES.get(type(each), "null") for each in harmless})
    if value is None:
        yield {"not": {"type": "null"}}
    elif harmless and _TYPES[type(value)] not in kinds and kinds != ["null"]:
        yield {"type": kinds}
    if isinstance(value, str):
        yield from _of_text(value, [each for each in harmless if isinstance(each, str)], is_parsed)
    elif isinstance(value, list):
        yield from ({"minItems": 1}, {"uniqueItems": True}, {"maxItems": max(len(value) // 2, 1)})
    elif isinstance(value, dict):
        yield {"minProperties": 1}
        yield {"additionalProperties": {"not": {"type": "null"}}}
        yield {"propertyNames": {"pattern": "^[^_]"}}
        yield {"additionalProperties": {"type": ["string", "number", "boolean"]}}
    elif type(value) in (int, float):
        yield from ({"minimum": 0}, {"exclusiveMinimum": 0}, {"multipleOf": 1})
        yield from ({key: sign * each} for each in _LARGE for key, sign in (("maximum", 1), ("minimum", -1)))
        yield from ({"exclusiveMaximum": value}, {"exclusiveMinimum": value})
    if not CANARY.search(str(value)):
        yield {"not": {"const": value}}


def _of_text(value: str, harmless: Sequence[str], is_parsed: bool) -> Iterator[Json]:
    if is_parsed:
        forms = [form for form in FORMS if any(form_of([each]) == form for each in harmless)]
        forms += [{"maxLength": 0}] if "" in harmless else []
        yield from forms[:1] if len(forms) == 1 else [{"anyOf": forms}] if forms else []
    yield from ({"minLength": 1}, {"pattern": r"\S"})
    longest = max(map(len, harmless), default=0)
    if len(value) > max(longest, 40):
        yield {"maxLength": longest if longest > 40 else min(len(value) - 1, 1000)}


def _odd_characters(value: Any) -> str:
    is_marked = isinstance(value, str) and CANARY.search(value)
    return "".join(dict.fromkeys(re.sub(r"[A-Za-z0-9 ]", "", value))) if is_marked else ""


def _without(characters: str, harmless: Sequence[Any]) -> list[Json]:
    """A character stands for all of its kind, unless one of those was seen to be harmless."""
    ranges = []
    for character in characters:
        kin = next((each for each in _KINS if re.match(f"[{each}]", character)), "")
        is_alone = not kin or any(re.search(f"[{kin}]", each) for each in harmless if isinstance(each, str))
        own = character if ord(character) > 0xFFFF else rf"\u{ord(character):04x}"
        ranges.append(own if is_alone else kin)
    return [{"pattern": f"^[^{''.join(dict.fromkeys(ranges))}]*$"}] if ranges else []


def _all_of(parts: Sequence[Json]) -> Json:
    merged: Json = {}
    for part in parts:
        if merged.keys().isdisjoint(part):
            merged |= part
        else:
            merged.setdefault("allOf", []).append(part)
    return merged
