"""A policy in the making, and what it does about each finding."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mcpweir_core.wire.messages import Json
from mcpweir_fuzz.proofs import Case
from mcpweir_policies.fields import leaves

Section = Literal["rules", "handles", "input", "one_at_a_time"]


@dataclass(eq=False)
class Entry:
    section: Section
    keys: Json
    comment: str
    closes: list[Case] = field(default_factory=list)

    def names(self, tool: str) -> bool:
        return any(each.partition("/")[2] == tool for each in leaves(self.keys))


class Remark(NamedTuple):
    case: Case
    text: str


@dataclass
class Draft:
    entries: list[Entry] = field(default_factory=list)
    built_in: list[Remark] = field(default_factory=list)  # closed by the gateway, with no shield
    open: list[Remark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, section: Section, keys: Json, comment: str) -> Entry:
        """Its id is made unique."""
        taken, name = {each.keys["id"] for each in self.entries}, keys["id"]
        names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 3)))
        entry = Entry(section, keys | {"id": next(each for each in names if each not in taken)}, comment)
        self.entries.append(entry)
        return entry

    def withdraw(self, entry: Entry, why: str) -> None:
        self.entries.remove(entry)
        self.notes.append(f"The shield `{entry.keys['id']}` {why}, so it was left out.")
        self.open += [Remark(case, "Its shield was left out.") for case in entry.closes]
        for other in self.entries:
            if other.keys.get("released_with") == entry.keys["id"]:
                del other.keys["released_with"]

    def of(self, section: Section) -> Iterator[Entry]:
        return (each for each in self.entries if each.section == section)

    @property
    def data(self) -> Json:
        sections: tuple[Section, ...] = ("handles", "input", "one_at_a_time")
        shields = {name: found for name in sections if (found := [each.keys for each in self.of(name)])}
        rules = [each.keys for each in self.of("rules")]
        return {"version": 1, "rules": rules} | ({"shields": shields} if shields else {})
