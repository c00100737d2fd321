"""A step that has run, and what it shows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcpweir_core.text import visible
from mcpweir_core.wire.messages import INTERNAL_ERROR
from mcpweir_fuzz.canaries import CANARY
from mcpweir_fuzz.operations import Operation
from mcpweir_fuzz.results import wording
from mcpweir_fuzz.results.mentions import Mention, mentions_in
from mcpweir_fuzz.results.outcome import Outcome
from mcpweir_fuzz.slots import value_at
from mcpweir_fuzz.steps import Step, Text

# Times, timings and random ids, which differ between two results that mean the same.
_VOLATILE = re.compile(
    r"\b\d{4}-\d\d-\d\d[t ]\d\d:\d\d[\d:.+z-]*|\b\d\d:\d\d:\d\d[\d.]*|\b\d{10,}(\.\d+)?|\b\d+\.\d{4,}"
    r"|\b\d[\d.]* ?ms\b|(?<![\w-])(?:[\w-]{20,}|(?=[\w-]{8})(?=[\d_-]*[a-z])[a-z_-]*\d[\w-]*)=*"
)
# Members that count or time the calls themselves, however short their values are.
_BOOKKEEPING = re.compile(
    r"\b((req|request|trace|correlation|call)[_ -]?(id|no|number)|seq|elapsed\w*|took\w*|latency\w*|uptime\w*"
    r"|\w+_ms|expires_?in\w*)\"?[:=] ?\"?[\w.-]+"
)
_COMPLAINT = 2000
_MAX_COMPARED = 300_000


@dataclass(eq=False)
class Record:
    step: Step
    operation: Operation
    outcome: Outcome
    sent: Any = None
    canaries: tuple[str, ...] = ()  # the new ones that it sent
    handles: tuple[Any, ...] = ()  # what its references stood for
    strange: tuple[str, ...] = ()  # canaries or handles in the result that only other users have had
    paged: tuple[str, ...] = ()  # the owner's canaries on a page that another got with their cursor
    may_own: bool = False  # its caller was once issued one of those handles
    started: float = 0
    ended: float = 0

    @property
    def role(self) -> str:
        return self.step.role

    @property
    def name(self) -> str:
        return self.operation.tool

    @property
    def described(self) -> str:
        """As the subject of a sentence."""
        if self.step.action == "malformed":
            return f"A malformed message ({self.step.odd})"
        if self.step.odd not in self.operation.slots:
            return f"A call of {self.name} {self.step.odd}".rstrip()
        return f"A call of {self.name} with an unusual `{self.step.odd}`"

    @cached_property
    def failed(self) -> bool:
        outcome = self.outcome
        if outcome.is_marked_failed or self._is_as_for_unknown:
            return True
        prose = outcome.blocks[0] if outcome.blocks and outcome.parsed_blocks[0] is None else ""
        if wording.reads_as_failure(prose):
            return True
        if self.operation.verb == "read" and wording.ENDED.search(prose[:100]) and not self.shown:
            return True
        top = [each for each in outcome.documents if type(each) is dict]
        return any(wording.reports_failure(each, describes_object=self._describes_object) for each in top)

    @property
    def worked(self) -> bool:
        return not self.failed and not self.outcome.is_question

    @property
    def _describes_object(self) -> bool:
        return bool(
            self.shown
            or (self.canaries and self.outcome.canaries.issuperset(self.canaries) and self.step.odd)
        )

    @cached_property
    def shown(self) -> frozenset[str]:
        """The canaries in the result that are no mere echo."""
        known = CANARY.findall(" ".join(map(str, self.handles)).lower())
        return self.outcome.canaries.difference(self.canaries, known)

    @cached_property
    def mentions(self) -> dict[str, list[Mention]]:
        return mentions_in(self.outcome)

    def says(self, pattern: re.Pattern[str]) -> bool:
        return self.failed and bool(pattern.search(self.outcome.text[:_COMPLAINT]))

    @property
    def is_missing(self) -> bool:
        return (self.says(wording.MISSING) or self._is_as_for_unknown) and not self.says(
            wording.RUNTIME_ERROR
        )

    @property
    def _is_as_for_unknown(self) -> bool:
        known = self.operation.not_found
        return bool(known) and len(self.outcome.text) < _COMPLAINT and self.words in known

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(each for each in self._tokens if not each.isdigit())

    @property
    def is_throttled(self) -> bool:
        return self.outcome.status == 429 or self.says(wording.THROTTLED)

    @property
    def is_limited(self) -> bool:
        return self.outcome.status in (429, 503) or self.says(wording.LIMITED)

    @property
    def is_deliberate_refusal(self) -> bool:
        is_denied = self.outcome.status in (401, 403) or self.says(wording.FORBIDDEN)
        return self.is_missing or self.is_limited or is_denied or self.says(wording.UNAUTHENTICATED)

    @property
    def is_unhandled_error(self) -> bool:
        outcome = self.outcome
        is_internal = outcome.error.get("code") == INTERNAL_ERROR and not self.says(
            re.compile("(?i)invalid|required")
        )
        is_broken = is_internal or outcome.status >= 500 or outcome.fate == "dropped"
        is_raw = self.says(wording.RUNTIME_ERROR) or self.says(wording.STACK_TRACE)
        return is_raw or (is_broken and not self.is_deliberate_refusal)

    @property
    def has_odd_text(self) -> bool:
        slot = self.operation.slots.get(self.step.odd)
        return bool(slot and slot.is_free_text and type(value_at(self.step.arguments, slot.path)) is Text)

    @cached_property
    def is_valid_input(self) -> bool:
        return self.operation.admits(self.sent)

    @cached_property
    def schema_violation(self) -> str:
        validator, outcome = self.operation.output_schema, self.outcome
        if validator is None or outcome.is_marked_failed:
            return self.excerpt if validator and self.says(wording.OUTPUT_REFUSED) else ""
        if outcome.result.get("resultType", "complete") != "complete":
            return ""
        if "structuredContent" not in outcome.result:
            return "it has no structuredContent"
        try:
            validator.validate(outcome.result["structuredContent"])
        except ValueError as error:
            if hasattr(error, "instance_path"):  # anything else is a value that the validator cannot take
                where = ".".join(map(str, error.instance_path)) or "the top"
                return visible(f"at {where}, {getattr(error, 'message', '')}", 200)
        return ""

    @cached_property
    def content(self) -> tuple[bool, tuple[str, ...]]:
        """Equal for two reads of one unchanged object, in whatever order they list things."""
        return self.failed, (*sorted(self._tokens), *sorted(self.shown))

    @property
    def gist(self) -> tuple[bool, frozenset[str], frozenset[str]]:
        """The content without its numbers, for a read that counts its own calls."""
        return self.failed, self.words, self.shown

    @cached_property
    def shape(self) -> tuple[Any, ...]:
        """Equal for two answers that differ only in the object that they are about."""
        return self.failed, self.outcome.status, self.outcome.error.get("code"), *sorted(self._tokens)

    @property
    def wordy_shape(self) -> tuple[Any, ...]:
        """The shape without counts, which can differ between two equal writes."""
        return *self.shape[:3], *sorted(self.words)

    @property
    def measures(self) -> tuple[float, int]:
        """What grows evenly with equal writes: the sum of its numbers, or its length."""
        numbers = re.findall(r"(?<![\w.])-?[0-9]{1,9}(?:\.[0-9]+)?(?!\w)", self._steady_text)
        return sum(map(float, numbers)), len(self._tokens)

    @cached_property
    def _tokens(self) -> list[str]:
        return re.findall(r"\w+", self._steady_text)

    @cached_property
    def _steady_text(self) -> str:
        text = self.outcome.text[:_MAX_COMPARED].lower()
        handles = {str(each).lower()[:_COMPLAINT] for each in self.handles} - {""}
        for handle in sorted(handles, key=len, reverse=True):
            text = _without_word(text, handle)
        return _VOLATILE.sub(" x ", _BOOKKEEPING.sub("x", CANARY.sub("x", text)))

    @property
    def excerpt(self) -> str:
        return visible(self.outcome.text, 240)


def _without_word(text: str, word: str) -> str:
    return re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "x", text) if len(word) < 8 else text.replace(word, "x")


class Run:
    """The records of one sequence."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.by_id = {record.step.id: record for record in records}

    def __iter__(self) -> Iterator[Record]:
        return iter(self.by_id.values())

    def role(self, *roles: str) -> list[Record]:
        return [each for each in self if each.role in roles and each.outcome.fate != "unsent"]

    def first(self, role: str) -> Record | None:
        return next(iter(self.role(role)), None)

    def pairs(self, role: str) -> Iterator[tuple[Record, Record]]:
        """Each record of the role, after the one that it repeats."""
        return ((self.by_id[each.step.of], each) for each in self.role(role) if each.step.of in self.by_id)

    def only(self, steps: Iterable[Step]) -> "Run":
        return Run(self.by_id[step.id] for step in steps if step.id in self.by_id)

    def canaries_of(self, who: int) -> set[str]:
        return {canary for each in self if each.step.who == who for canary in each.canaries}

    def pick(self, record: Record, place: str, about: Record | None = None) -> Any:
        """Of the values at a place, the one that belongs to the step's own object. None if there is none."""
        mentions = [each for each in record.mentions.get(place, ()) if each.value not in record.handles]
        canaries = (about or record).canaries
        if canaries and (about or len(mentions) > 1):
            near = [(far, each.value) for each in mentions if (far := each.distance_to(canaries)) is not None]
            if near or about:
                return min(near, key=lambda pair: pair[0])[1] if near else None
        if len(mentions) > 1 and (about or record.operation.verb != "read"):
            earlier = [
                each for each in self if each.operation is record.operation and each.started < record.started
            ]
            seen = {each.value for other in earlier[-1:] for each in other.mentions.get(place, ())}
            mentions = [each for each in mentions if each.value not in seen][::-1] or mentions[::-1]
        return mentions[0].value if mentions else None
