"""A tool's schema refers to a document elsewhere."""

import re
from collections.abc import Iterator, Sequence

from mcpweir_core.findings.finding import Finding, Rule
from mcpweir_core.findings.severity import Severity
from mcpweir_core.wire.schemas import Place, subschemas
from mcpweir_scanners.definitions.entries import Entry, field_name, shown, tools_of

RULE = Rule(
    "schema-remote-ref",
    "A schema refers to a remote document",
    "Copy the schema into `$defs`. No pin covers it, and a client that fetches it can be aimed anywhere.",
)

_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")
_ABSOLUTE = re.compile(r"\s*(?:[a-zA-Z][a-zA-Z0-9+.-]*:|[/\\]|\.\./)")
# Validators carry the meta-schemas with them.
_BUILT_IN = re.compile(r"https?://json-schema\.org/draft(?:-0\d|/20\d\d-\d\d)/schema")


def check(entries: Sequence[Entry]) -> Iterator[Finding]:
    for tool in tools_of(entries):
        if not tool.texts.keys().isdisjoint(_KEYWORDS) and (outside := list(_outside_references(tool))):
            is_remote, target, place = max(outside, key=lambda reference: reference[0])
            message = f"{field_name(place)} points outside the schema, to {shown(target, 200)}."
            yield tool.finding(RULE, Severity.MEDIUM if is_remote else Severity.LOW, message, cause=[target])


def _outside_references(tool: Entry) -> Iterator[tuple[bool, str, Place]]:
    for field in ("inputSchema", "outputSchema"):
        schemas = list(subschemas(tool.listed, field))
        embedded = {each["$id"].rstrip("#") for each, _ in schemas if isinstance(each.get("$id"), str)}
        has_remote_base = any(map(_ABSOLUTE.match, embedded))
        for schema, place in schemas:
            for keyword in _KEYWORDS:
                target = schema.get(keyword)
                document = target.partition("#")[0] if isinstance(target, str) else ""
                if document and document not in embedded and not _BUILT_IN.fullmatch(document):
                    yield has_remote_base or bool(_ABSOLUTE.match(document)), str(target), (place, keyword)
