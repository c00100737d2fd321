"""The lines of a list that are no entry: its heading, its errors, and what it says when it is empty."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mcpweir_core.wire.messages import Json
from mcpweir_fuzz.results.record import Record
from mcpweir_fuzz.shielding import places
from mcpweir_fuzz.shielding.places import canaries_in
from mcpweir_policies.fields import leaves
from mcpweir_policies.shields.listing import entries_of, handles_in_entry

_MAX_LINES = 12
_LONGEST_LINE = 200
_SHORTEST_HEAD = 8


def other_lines(part: Json, lists: Sequence[Record], records: Iterable[Record]) -> Json:
    """The keys `keep_lines` and `empty`. `lists` are those of the records that name a known object."""
    around = [_around_entries(part, each)[0] for each in lists]
    kept = Counter(line for first in around[:1] for line in first if all(line in each for each in around))
    empty: Counter[str] = Counter()
    for record in records:
        if record.is_valid_input and not (record.shown or record.is_unhandled_error):
            outside, has_entries = _around_entries(part, record)
            lines = [_without_echo(line, record) for line in outside if not has_entries]
            if record.failed:
                kept.update(lines)
            elif not (record.step.odd or any(record is each for each in lists)):
                empty.update(lines)
    found = {"keep_lines": _usable(kept), "empty": _usable(empty)}
    return {key: each for key, each in found.items() if each}


def _around_entries(part: Json, record: Record) -> tuple[list[str], bool]:
    """And whether it has any. What the server had before the campaign is in every list, yet no heading."""
    outcome, entry = record.outcome, part.get("entry", "line")
    if places.shown_documents(outcome.result):
        return [], False
    text = "\n".join([str(outcome.error.get("message", "")), *places.shown_texts(outcome.result)])
    entries = entries_of(text.strip("\n"), entry)
    at = [
        position
        for position, each in enumerate(entries)
        if any(handles_in_entry(template, each, entry) for template in part.get("lines", ()))
    ]
    outside = entries[: at[0]] if at else entries
    if at and at[-1] - at[0] < len(at):  # or lines stand between entries, and the last may have some too
        outside += entries[at[-1] + 1 :]
    return [line.strip() for each in outside for line in each.split("\n") if "*" not in line], bool(at)


def _without_echo(line: str, record: Record) -> str:
    head = line
    for sent in (each for each in leaves(record.sent) if len(each) > 3):
        head = head.partition(sent)[0]
    return line if head == line else f"{head}*" if len(head) >= _SHORTEST_HEAD else ""


def _usable(lines: Counter[str]) -> list[str]:
    plain = (line for line, _ in lines.most_common() if 0 < len(line) <= _LONGEST_LINE and line.isprintable())
    return [line for line in plain if not canaries_in(line)][:_MAX_LINES]
