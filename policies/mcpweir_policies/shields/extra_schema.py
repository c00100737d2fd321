"""Demands on arguments beyond a tool's own schema, and the tool's definition with them added."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jsonschema_rs

from mcpweir_core import strict_json
from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json, member
from mcpweir_core.word_sets import word_set
from mcpweir_core.yaml_file import Location, MisplacedError, nearest
from mcpweir_policies.argument_reading import InvalidArgumentsError, refuse_imitations
from mcpweir_policies.tool_schema import mismatch

_MAPS = word_set("properties patternProperties dependentSchemas $defs")
_LISTS = word_set("allOf anyOf oneOf prefixItems")
_SINGLES = word_set(
    "items contains not if then else propertyNames additionalProperties unevaluatedItems "
    "unevaluatedProperties"
)
_PLAIN = word_set(
    "type enum const format pattern required dependentRequired multipleOf uniqueItems minimum maximum "
    "exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems minContains maxContains "
    "minProperties maxProperties $ref $comment title description examples"
)
_KEYWORDS = _MAPS | _LISTS | _SINGLES | _PLAIN
# The meaning of each depends on its neighbours, so they cannot be moved into another schema.
_INTERDEPENDENT = word_set(
    "additionalProperties unevaluatedProperties unevaluatedItems prefixItems if minContains maxContains"
)


class ExtraSchema:
    def __init__(self, schema: Json, max_bytes: int | None, max_depth: int | None) -> None:
        self._schema, self._max_bytes, self._max_depth = schema, max_bytes, max_depth

    def verify(self) -> None:
        """JSON Schema ignores what it does not know, so a mistyped keyword would protect nothing."""
        for location, part in _subschemas(self._schema, ("json_schema",)):
            for keyword in (str(each) for each in part if each not in _KEYWORDS):
                hint = nearest(keyword, sorted(_KEYWORDS))
                raise MisplacedError((*location, keyword), f"is no keyword that a shield enforces. {hint}")
            if not str(part.get("$ref", "#")).startswith("#"):
                raise MisplacedError((*location, "$ref"), "is never fetched. Put the schema under `$defs`")
        try:
            self._validator.is_valid({})
        except (ValueError, TypeError) as error:
            below = getattr(error, "instance_path", ())
            problem = visible(str(getattr(error, "message", error)).partition(". Adjust")[0], 300)
            raise MisplacedError(("json_schema", *below), f"is not valid JSON Schema: {problem}") from None

    def check(self, sent: Json, readings: list[Json]) -> None:
        """Defaults are the server's own. JSON within a string counts as what it may be decoded to."""
        if self._max_bytes and len(strict_json.dumps(sent)) > self._max_bytes:
            raise InvalidArgumentsError(f"they exceed the limit of {self._max_bytes} bytes")
        for reading in readings:
            arguments = {key: reading[key] if type(each) is str else each for key, each in sent.items()}
            if self._max_depth and depth_of(arguments) > self._max_depth:
                raise InvalidArgumentsError(f"they exceed the limit of {self._max_depth} levels")
            _refuse_other_cases(self._schema, arguments)
            if not self._validator.is_valid(arguments):
                raise mismatch(self._validator, arguments)

    def added_to(self, schema: Json, name: str) -> Json:
        """`name` is free under `$defs`. Several model APIs refuse `allOf` at the top, so this merges."""
        extra = _with_references_below(self._schema, f"#/$defs/{name}")
        merged = _merged(schema, {key: each for key, each in extra.items() if key != "$defs"})
        if extra != self._schema:
            merged["$defs"] = member(merged, "$defs") | {name: extra}
        limits = [f"{self._max_bytes} bytes"] if self._max_bytes else []
        limits += [f"{self._max_depth} levels"] if self._max_depth else []
        if limits:
            note = f"The arguments may have at most {' and '.join(limits)} of JSON."
            merged["description"] = f"{merged.get('description', '')} {note}".strip()
        return merged

    def named_arguments(self) -> Iterator[tuple[Location, tuple[str, ...]]]:
        return _named(self._schema, ("json_schema",), ())

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.validator_for(
            self._schema, offline=True, validate_formats=True, ignore_unknown_formats=False, mask="the value"
        )


def depth_of(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [item for each in level for item in (each.values() if isinstance(each, dict) else each)]
    return depth


def _refuse_other_cases(schema: Json, value: Any) -> None:
    """A prompt has no schema that would, and a tool's may leave an object open."""
    if isinstance(value, dict):
        named = member(schema, "properties")
        refuse_imitations(value, named)
        for key in named.keys() & value.keys():
            _refuse_other_cases(member(named, key), value[key])
    elif isinstance(value, list) and (items := member(schema, "items")):
        for item in value:
            _refuse_other_cases(items, item)
    for part in schema.get("allOf", ()):
        _refuse_other_cases(member(part), value)


def _subschemas(schema: Any, location: Location) -> Iterator[tuple[Location, Json]]:
    if not isinstance(schema, dict):
        return
    yield location, schema
    for keyword, value in schema.items():
        if keyword in _SINGLES:
            yield from _subschemas(value, (*location, keyword))
        elif keyword in _MAPS | _LISTS and isinstance(value, dict | list):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from _subschemas(part, (*location, keyword, key))


def _named(
    schema: Json, location: Location, path: tuple[str, ...]
) -> Iterator[tuple[Location, tuple[str, ...]]]:
    for index, name in enumerate(schema.get("required", ())):
        yield (*location, "required", index), (*path, name)
    for name, part in member(schema, "properties").items():
        yield (*location, "properties", name), (*path, name)
        yield from _named(member(part), (*location, "properties", name), (*path, name))
    if items := member(schema, "items"):
        yield from _named(items, (*location, "items"), path)


def _with_references_below(schema: Json, root: str) -> Json:
    copy: Json = strict_json.loads(strict_json.dumps(schema))
    for _, part in _subschemas(copy, ()):
        if "$ref" in part:
            part["$ref"] = root + part["$ref"][1:]
    return copy


def _merged(own: Any, extra: Any) -> Json:
    """A schema that admits what both do."""
    if not (isinstance(own, dict) and isinstance(extra, dict)):
        return {"allOf": [own, extra]}
    is_movable = _INTERDEPENDENT.isdisjoint(extra) and "prefixItems" not in own
    merged, rest = dict(own), {} if is_movable else extra
    for key, value in extra.items() if is_movable else ():
        present = own.get(key)
        if key == "properties" and (
            "additionalProperties" not in own or value.keys() <= member(present).keys()
        ):
            known = member(present)
            merged[key] = known | {name: _merged(known.get(name, {}), each) for name, each in value.items()}
        elif key == "items" and isinstance(present, dict):
            merged[key] = _merged(present, value)
        elif key == "required" and isinstance(present, list):
            merged[key] = present + [name for name in value if name not in present]
        elif key[:3].lower() in ("min", "max") and isinstance(present, int | float):
            merged[key] = max(present, value) if key.startswith("min") else min(present, value)
        elif key not in own and key != "properties":
            merged[key] = value
        elif present != value:
            rest[key] = value
    if rest:
        merged["allOf"] = [*(merged["allOf"] if isinstance(merged.get("allOf"), list) else ()), rest]
    return merged
