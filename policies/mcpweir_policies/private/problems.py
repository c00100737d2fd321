"""For `policy check`: private fields and arguments that are not there."""

from collections.abc import Iterator, Mapping

from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json, member
from mcpweir_core.yaml_file import Location, nearest
from mcpweir_policies.private.named_fields import folded
from mcpweir_policies.private.schemas import objects_in
from mcpweir_policies.private.section import Hide
from mcpweir_policies.selectors import Selector


def absent_fields(selector: Selector, tools: Mapping[str, Json]) -> Iterator[tuple[Location, str]]:
    """Only if each of its tools declares all its keys. A text, such as the SDKs wrap, may hold any field."""
    if not isinstance(selector, Hide) or selector.resources or selector.prompts:
        return
    schemas = [member(each, "outputSchema") for each in tools.values()]
    objects = [each for schema in schemas for each in objects_in(schema)]
    is_open = any(each.get("type") == "object" and not member(each, "properties") for each in objects)
    is_text = any(member(each, "properties", "result").get("type") == "string" for each in schemas)
    if schemas and all(schemas) and not (is_open or is_text):
        keys = {key for each in objects for key in member(each, "properties")}
        for index, field in enumerate(selector.fields or ()):
            for key in (each for each in field.split(".") if folded(each) not in {"*", *map(folded, keys)}):
                hint = nearest(key, sorted(visible(each, 100) for each in keys))
                yield ("fields", index), f"no outputSchema of these tools has '{key}'. {hint}"
