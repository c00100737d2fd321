"""The constraints on `x-mcp-header` in a tool's input schema (Streamable HTTP, "Schema Extension")."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mcpweir_core.wire.messages import Json
from mcpweir_core.wire.mirrored_headers import HEADER_NAME
from mcpweir_core.wire.schemas import Place, subschemas

KEYWORD = "x-mcp-header"


class Annotation(NamedTuple):
    header: Any
    place: Place
    fault: str | None  # completes the sentence "The x-mcp-header ..."


def annotations_of(tool: Json) -> Iterator[Annotation]:
    taken: set[str] = set()
    reachable: set[int] = set()
    for schema, place in subschemas(tool, "inputSchema"):
        parent = place[0] if place else None
        is_property = parent is not None and parent[1] == "properties" and id(parent[0]) in reachable
        if is_property or parent is None:
            reachable.add(id(place))  # by identity: to hash a place is to walk up all of it
        if KEYWORD in schema:
            yield Annotation(schema[KEYWORD], place, _fault(schema, is_property, taken))


def _fault(schema: Json, is_property: bool, taken: set[str]) -> str | None:
    header = schema[KEYWORD]
    if not isinstance(header, str) or not HEADER_NAME.fullmatch(header):
        return "is not a valid header name"
    if header.lower() in taken:
        return "repeats another"
    taken.add(header.lower())
    if not is_property:
        return "is not reached from the root through `properties` alone"
    return None if _is_primitive(schema) else "is not on a string, integer or boolean"


def _is_primitive(schema: Json) -> bool:
    declared = schema.get("type")
    types = [each for each in (declared if isinstance(declared, list) else [declared]) if each != "null"]
    return bool(types) and all(each in ("string", "integer", "boolean") for each in types)
