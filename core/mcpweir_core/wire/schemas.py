"""Tell a tool's subschemas from the data and names inside them."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from mcpweir_core.wire.messages import Json

# A parent and a key. Linked, so that a deep definition costs no more than a wide one.
Place: TypeAlias = "tuple[Place, str | int] | None"

_BY_NAME = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
_DATA = frozenset({"default", "examples", "example", "const", "enum"})


def subschemas(tool: Json, field: str) -> Iterator[tuple[Json, Place]]:
    """Shallowest first."""
    pending: list[tuple[Any, Place]] = [(tool.get(field), (None, field))]
    for value, place in pending:  # grows as it is read, in place of recursion
        if isinstance(value, list):
            pending += [(item, (place, index)) for index, item in enumerate(value)]
        elif isinstance(value, dict):
            yield value, place
            for keyword, inner in value.items():
                if keyword in _BY_NAME and isinstance(inner, dict):
                    pending += [(schema, ((place, keyword), name)) for name, schema in inner.items()]
                elif keyword not in _DATA and isinstance(inner, (dict, list)):
                    pending.append((inner, (place, keyword)))
