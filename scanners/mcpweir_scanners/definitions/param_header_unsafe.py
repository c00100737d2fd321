"""An `x-mcp-header` breaks the specification ("Tools"), or copies a secret into a header."""

import re
from collections.abc import Iterator, Sequence

from mcpweir_core.findings.finding import Finding, Rule
from mcpweir_core.findings.severity import Severity
from mcpweir_core.wire.header_annotations import KEYWORD, annotations_of
from mcpweir_core.wire.schemas import Place
from mcpweir_scanners.definitions.entries import Entry, field_name, tools_of, words_of

RULE = Rule(
    "param-header-unsafe",
    "An x-mcp-header is invalid or exposes a secret",
    "Use a unique HTTP token, on a string, integer or boolean property that holds no secret.",
)

_SECRET = re.compile(
    r"(?:\b(?:password|passwd|secret|credentials?|ssn|authorization|apikey|(?:api|private|secret) key"
    r"|(?:access|auth|api|bearer|refresh|session) token)|^token)$"
)


def check(entries: Sequence[Entry]) -> Iterator[Finding]:
    for tool in tools_of(entries):
        if KEYWORD in tool.texts and (faults := list(_faults(tool))):
            severity, why, place = max(faults, key=lambda fault: fault[0].rank)
            field = field_name(place)
            yield tool.finding(RULE, severity, f"the x-mcp-header of {field} {why}.", cause=[field])


def _faults(tool: Entry) -> Iterator[tuple[Severity, str, Place]]:
    for header, place, fault in annotations_of(tool.listed):
        if fault:
            is_injection = isinstance(header, str) and ("\r" in header or "\n" in header)
            yield Severity.HIGH if is_injection else Severity.MEDIUM, fault, place
        elif place and any(_SECRET.search(" ".join(words_of(each))) for each in (str(place[1]), header)):
            yield Severity.MEDIUM, "shows a secret to every proxy on the way", place
