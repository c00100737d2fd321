"""A tool that stores its input sets no limit on its size."""

from collections.abc import Iterator, Sequence

from mcpweir_core.findings.finding import Finding, Rule
from mcpweir_core.findings.severity import Severity
from mcpweir_core.wire.messages import Json
from mcpweir_core.wire.schemas import subschemas
from mcpweir_scanners.definitions.abilities import STORING, verb_of
from mcpweir_scanners.definitions.entries import Entry, field_name, gathered, shown, some_of, tools_of

RULE = Rule(
    "input-unbounded",
    "Input that gets stored has no size limit",
    "Give strings a `maxLength` and arrays a `maxItems`, and enforce them.",
)

_BOUNDS = {"string": ("maxLength", "enum", "const"), "array": ("maxItems", "enum", "const")}
_SHORT_FORMATS = ("uuid", "date", "date-time", "time", "ipv4", "ipv6")
_EXAMPLES = 20


def check(entries: Sequence[Entry]) -> Iterator[Finding]:
    storing = [
        tool
        for tool in tools_of(entries)
        if verb_of(tool) in STORING and tool.hints.get("readOnlyHint") is not True
    ]
    if unbounded := {tool: field for tool in storing if (field := _first_unbounded(tool))}:
        message = (
            f"These tools appear to store input of any size: {some_of(each.name for each in unbounded)}."
        )
        examples = [f"{shown(tool.name)}: {field}" for tool, field in list(unbounded.items())[:_EXAMPLES]]
        yield gathered(RULE, Severity.LOW, message, list(unbounded), {"examples": examples})


def _first_unbounded(tool: Entry) -> str:
    inputs = subschemas(tool.listed, "inputSchema")
    return next((field_name(place) for schema, place in inputs if _is_unbounded(schema)), "")


def _is_unbounded(schema: Json) -> bool:
    declared = schema.get("type")
    types = declared if isinstance(declared, list) else [declared]
    return schema.get("format") not in _SHORT_FORMATS and any(
        kind in types and schema.keys().isdisjoint(bounds) for kind, bounds in _BOUNDS.items()
    )
