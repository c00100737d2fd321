"""One thing that a server lists, with every string in it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from mcpweir_core.findings.finding import Confidence, Finding, Rule
from mcpweir_core.findings.severity import Severity
from mcpweir_core.text import escaped
from mcpweir_core.wire.messages import Json, member
from mcpweir_core.wire.schemas import Place
from mcpweir_scanners.offering import Offering
from mcpweir_scanners.scan import found

Kind = Literal["tool", "prompt", "resource", "resource template", "instructions"]

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAMES_SHOWN = 5


class Entry:
    def __init__(self, offering: Offering, kind: Kind, name: str, listed: Json, repeat: int) -> None:
        self.offering = offering
        self.kind = kind
        self.name = name
        self.listed = listed
        self.repeat = repeat  # how many earlier entries of its kind have this name
        self.texts: dict[str, Place] = {}  # keys too, each at the shallowest place that holds it
        self._walk()

    def _walk(self) -> None:
        texts = self.texts
        containers: list[tuple[Any, Place]] = [(self.listed, None)]
        for container, place in containers:  # grows as it is read, in place of recursion
            for key, value in container.items() if isinstance(container, dict) else enumerate(container):
                if isinstance(key, str) and key not in texts:
                    texts[key] = (place, key)
                if isinstance(value, str):
                    if value not in texts:
                        texts[value] = (place, key)
                elif isinstance(value, (dict, list)):
                    containers.append((value, (place, key)))

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.name)

    @property
    def hints(self) -> Json:
        return member(self.listed, "annotations")

    @property
    def label(self) -> str:
        if self.kind == "instructions":
            return "The server's instructions"
        return f"{self.kind.capitalize()} {shown(self.name)}"

    def finding(
        self,
        rule: Rule,
        severity: Severity,
        message: str,
        *,
        cause: Sequence[object] = (),
        confidence: Confidence = "high",
        evidence: Json | None = None,
    ) -> Finding:
        return found(
            rule,
            severity,
            f"{self.label}: {message}",
            cause=[self.kind, self.repeat, *cause],
            confidence=confidence,
            server=self.offering.server,
            tools=[] if self.kind == "instructions" else [self.name],
            location=self.offering.locate(self.name),
            evidence=evidence,
        )


def entries_of(offering: Offering) -> list[Entry]:
    listings: dict[Kind, Sequence[Json]] = {
        "tool": offering.tools,
        "prompt": offering.prompts,
        "resource": offering.resources,
        "resource template": offering.resource_templates,
        "instructions": [{"instructions": offering.instructions}] if offering.instructions else [],
    }
    entries = []
    for kind, listing in listings.items():
        seen: Counter[str] = Counter()
        for listed in listing:
            names = (listed.get(key) for key in ("name", "uri", "uriTemplate"))
            name = next((each for each in names if isinstance(each, str)), kind)
            entries.append(Entry(offering, kind, name, listed, seen[name]))
            seen[name] += 1
    return entries


def tools_of(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.kind == "tool"]


def gathered(
    rule: Rule, severity: Severity, message: str, entries: Sequence[Entry], evidence: Json, *cause: str
) -> Finding:
    """One finding for many entries of a server. It keeps its fingerprint as they come and go."""
    first = entries[0]
    location = first.offering.locate(first.name)
    finding = found(
        rule,
        severity,
        message,
        cause=cause,
        confidence="medium",
        server=first.offering.server,
        location=location,
        evidence=evidence,
    )
    return replace(finding, tools=list(dict.fromkeys(entry.name for entry in entries)))


def keys_of(place: Place) -> list[str | int]:
    keys = []
    while place:
        place, key = place
        keys.append(key)
    return keys[::-1]


def field_name(place: Place) -> str:
    keys = keys_of(place)
    return ".".join(
        shown(str(key), 40) for key in (keys if len(keys) <= 12 else [*keys[:6], "…", *keys[-5:]])
    )


def words_of(identifier: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(identifier)]


def shown(text: str, limit: int = 80) -> str:
    """One line, in which what was invisible can be seen."""
    return escaped(text if len(text) <= limit else text[: limit - 1] + "…").replace("\n", " ")


def some_of(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _NAMES_SHOWN} more" if len(distinct) > _NAMES_SHOWN else ""
    return ", ".join(map(shown, distinct[:_NAMES_SHOWN])) + more
