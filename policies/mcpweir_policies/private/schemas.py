"""Widen a tool's schemas, so that a client which checks them accepts placeholders."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mcpweir_core.wire.messages import Json, member, without
from mcpweir_core.word_sets import word_set
from mcpweir_policies.private.section import Hide, PrivateEntry, Restore

PLACEHOLDER = r"(\[|%5B)[A-Z][A-Z0-9_]*_[0-9]+(\]|%5D)"

_ON_TEXT = ("format", "pattern", "minLength", "maxLength", "enum", "const")
# A placeholder can turn their outcome around, so a wider schema below them would not be wider.
_DROPPED = ("not", "if", "then", "else", "maxContains", "discriminator", "uniqueItems")
_ONE = word_set("""
    items additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties propertyNames
""")
_SEVERAL = ("items", "prefixItems", "anyOf", "allOf", "oneOf")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")


def widened_tool(listed: Json, entries: Sequence[PrivateEntry]) -> Json:
    """Any result of its server can hold a placeholder. Only a tool under `restore` takes one."""
    tool = dict(listed)
    if member(tool, "outputSchema"):
        has_fields = any(isinstance(each, Hide) and each.fields for each in entries)
        tool["outputSchema"] = widened(tool["outputSchema"], ("integer", "number", *["boolean"] * has_fields))
    paths = [path for each in entries if isinstance(each, Restore) for path in each.arguments or ["*"]]
    if paths and (declared := member(tool, "inputSchema")):
        schema, named = widened(declared, ("integer", "number")), {path.partition(".")[0] for path in paths}
        if not named & {"*", ""} and member(schema, "properties"):
            schema["properties"] |= without(member(declared, "properties"), *named)
        tool["inputSchema"] = schema
    return tool


def widened(schema: Any, literals: Sequence[str]) -> Any:
    """Each keyword stays where it is, so that a `$ref` still finds it."""
    if not isinstance(schema, dict):
        return schema
    wide = without(schema, *_DROPPED)
    for key, below in wide.items():
        if key in _SEVERAL and isinstance(below, list):
            wide[key] = [widened(each, literals) for each in below]
        elif key in _BY_NAME and isinstance(below, dict):
            wide[key] = {name: widened(each, literals) for name, each in below.items()}
        elif key in _ONE:
            wide[key] = widened(below, literals)
    if "oneOf" in wide:  # a placeholder may now fit several
        _add_choice(wide, wide.pop("oneOf"))
    if isinstance(wide.get("$ref"), str):
        wide["$ref"] = wide["$ref"].replace("/oneOf/", "/anyOf/")
    if patterns := member(wide, "patternProperties"):  # a key may have become a placeholder
        wide["patternProperties"] = patterns | {PLACEHOLDER: {}}
    _admit_placeholder(wide, literals)
    return wide


def _admit_placeholder(schema: Json, literals: Sequence[str]) -> None:
    declared = schema.get("type", "string")
    types = declared if isinstance(declared, list) else [declared]
    is_literal = any(each in literals for each in types) and "string" not in types
    if is_literal and "x-mcp-header" in schema:  # clients drop a tool whose header has several types
        return
    demands = {
        key: schema.pop(key) for key in _ON_TEXT if key in schema and (is_literal or "string" in types)
    }
    if is_literal:
        schema["type"] = [*types, "string"]
        demands["type"] = declared
    if demands:
        _add_choice(schema, [demands, {"type": "string", "pattern": PLACEHOLDER}])


def _add_choice(schema: Json, alternatives: Any) -> None:
    if "anyOf" not in schema:
        schema["anyOf"] = alternatives
    elif isinstance(others := schema.get("allOf", []), list):
        schema["allOf"] = [*others, {"anyOf": alternatives}]


def declared_keys(tools: Iterable[Json]) -> frozenset[str]:
    """`tools/list` shows them to everyone, and a result without them would not fit its schema."""
    objects = (each for tool in tools for each in objects_in(tool.get("outputSchema")))
    return frozenset(
        key for each in objects for key in member(each, "properties") if "[" not in key and "%" not in key
    )


def objects_in(value: Any) -> Iterator[Json]:
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), dict):
            yield item
        pending += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
