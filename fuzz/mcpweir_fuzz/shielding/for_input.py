"""Shields for the findings that one argument's value causes."""

from collections.abc import Sequence
from typing import Any

from mcpweir_core.wire.messages import Json
from mcpweir_fuzz import words
from mcpweir_fuzz.canaries import CANARY
from mcpweir_fuzz.lab import Lab
from mcpweir_fuzz.model import Profile
from mcpweir_fuzz.proofs import Case
from mcpweir_fuzz.results.record import Record
from mcpweir_fuzz.shielding import constraints
from mcpweir_fuzz.shielding.draft import Draft, Entry, Remark
from mcpweir_fuzz.shielding.journal import Journal
from mcpweir_fuzz.shielding.naming import Names, identifier
from mcpweir_fuzz.shielding.trials import Trials, Values
from mcpweir_fuzz.slots import OMITTED, Slot, value_at
from mcpweir_fuzz.steps import Step, Text

_MAX_BYTES = 256 * 1024
_MAX_DEPTH = 32
_ORDINARY_VALUES = 20


class InputShields:
    def __init__(self, lab: Lab, journal: Journal, names: Names, draft: Draft) -> None:
        self._lab, self._model = lab, lab.model
        self._journal, self._names, self._draft = journal, names, draft
        self.constrained: dict[str, list[Slot]] = {}  # by operation
        self._harmless: dict[Slot, set[str]] = {}
        self._parsed: set[Slot] = set()  # even the campaign's usual word in them does harm

    async def add(self, cases: Sequence[Case], seconds: float) -> None:
        by_slot: dict[Slot, list[Case]] = {}
        trials = Trials(self._lab, seconds)
        for case in cases:
            culprit = case.proof.records[0]
            if case.check.rule.id == "state-unbounded":
                continue
            if culprit.step.action == "malformed" or "\\ud8" in ascii(culprit.sent).lower():
                self._draft.built_in.append(Remark(case, "It forwards only strict JSON-RPC."))
            elif culprit.operation.is_tool and not culprit.is_valid_input:
                self._draft.built_in.append(Remark(case, "It holds arguments to the tool's own schema."))
            elif slot := self._slot_at_fault(culprit):
                by_slot.setdefault(slot, []).append(case)
            elif not await self._constrain_parsed(case, trials):
                self._draft.open.append(Remark(case, "No one argument is at fault."))
        for position, (slot, its_cases) in enumerate(by_slot.items()):
            culprits = [each.proof.records[0] for each in its_cases]
            harmful = [value_at(each.sent, slot.path) for each in culprits]
            values = Values(slot, harmful, self._ordinary(culprits[0].step.tool, slot))
            await trials.explore(its_cases[0], culprits[0], values, 1 / (len(by_slot) - position))
            self._constrain(self._model.profiles[culprits[0].step.tool], values, its_cases)
        self._bound([each for each in cases if each.check.rule.id == "state-unbounded"])

    def is_ordinary(self, step: Step, slot: Slot) -> bool:
        symbol, profile = value_at(step.arguments, slot.path), self._model.profiles[step.tool]
        is_usual = symbol == value_at(profile.arguments, slot.path) and profile.recipe is not None
        return is_usual and slot not in self._parsed and (type(symbol) is not Text or step.odd != slot.name)

    def is_harmless(self, slot: Slot, value: Any) -> bool:
        """Whether a value like it, but for its canary, was tried and did no harm."""
        return _without_canaries(value) in self._harmless.get(slot, ())

    def _slot_at_fault(self, culprit: Record) -> Slot | None:
        named = self._names.of(culprit.operation)
        return culprit.operation.slots.get(culprit.step.odd) if named and named[0] != "resources" else None

    async def _constrain_parsed(self, case: Case, trials: Trials) -> bool:
        """An ordinary call poisons if it has a word where the server will parse a date or a number."""
        culprit = case.proof.records[0]
        if (
            case.check.rule.id != "state-poisoned"
            or culprit.step.odd
            or not self._names.of(culprit.operation)
        ):
            return False
        slots = culprit.operation.slots.values()
        worded = [each for each in slots if type(value_at(culprit.step.arguments, each.path)) is Text]
        for slot in sorted(worded, key=lambda each: bool(each.words & (words.PROSE | words.NAMING))):
            values = Values(slot, [value_at(culprit.sent, slot.path)])
            await trials.explore(case, culprit, values, 1 / 2)
            if values.is_parsed and constraints.form_of(values.harmless[:1]):
                self._parsed.add(slot)
                self._constrain(self._model.profiles[culprit.step.tool], values, [case])
                return True
        return False

    def _ordinary(self, operation: str, slot: Slot) -> list[Any]:
        calls = (each for each in self._journal.accepted.values() if each.step.tool == operation)
        values = [value_at(each.sent, slot.path) for each in calls if self.is_ordinary(each.step, slot)]
        return [each for each in values if each is not OMITTED][:_ORDINARY_VALUES]

    def _constrain(self, profile: Profile, values: Values, cases: list[Case]) -> None:
        slot, present = values.slot, [each for each in values.harmful if each is not OMITTED]
        schema = constraints.separating(present, values.harmless, is_parsed=values.is_parsed)
        if schema is None:
            self._draft.open += [
                Remark(each, "No schema tells the harmful values from others.") for each in cases
            ]
            return
        self._harmless[slot] = set(map(_without_canaries, values.harmless))
        whole = constraints.nested(slot, schema) if schema else {}
        if len(present) < len(values.harmful) and slot.parent:
            required = constraints.nested(slot.parent, {"required": [slot.key]})
            whole = {"allOf": [whole, required]} if whole.keys() & required.keys() else whole | required
        comment = f"Keeps out the values of `{slot.name}` that were seen to do harm."
        self._add(profile, slot, whole, comment).closes += cases
        if schema and any(each.check.rule.id == "state-poisoned" for each in cases):
            for other in self._model.writers:
                for twin in other.operation.slots.values() if other is not profile else ():
                    if self._is_twin(profile, slot, other, twin, schema):
                        comment = f"The same, since {other.operation.tool} stores a `{slot.key}` too."
                        self._add(other, twin, constraints.nested(twin, schema), comment)

    def _is_twin(self, profile: Profile, slot: Slot, other: Profile, twin: Slot, schema: Json) -> bool:
        is_alike = (
            other.operation.verb != "delete"
            and (twin.key, twin.type) == (slot.key, slot.type)
            and twin.name not in other.links
        )
        readers = [{view.reader for view in each.views} for each in (profile, other)]
        is_related = bool(profile.operation.nouns & other.operation.nouns or readers[0] & readers[1])
        return (
            is_alike
            and is_related
            and self._names.of(other.operation) is not None
            and all(constraints.admits(schema, each) for each in self._ordinary(other.name, twin))
        )

    def _add(self, profile: Profile, slot: Slot, schema: Json, comment: str) -> Entry:
        self.constrained.setdefault(profile.name, []).append(slot)
        keys = (self._names.selector(profile.operation) or {}) | {"json_schema": schema}
        for entry in self._draft.of("input"):
            if entry.keys == {"id": entry.keys["id"]} | keys:
                return entry
        return self._draft.add("input", {"id": identifier(profile.name, slot.key)} | keys, comment)

    def _bound(self, cases: list[Case]) -> None:
        """On all that store text, since a campaign spares a server further huge values."""
        blamed = [each.proof.records[0].operation for each in cases]
        storers = (each.operation for each in self._model.storers)
        others = [each for each in storers if any(slot.is_free_text for slot in each.slots.values())]
        if cases and (tools := self._names.patterns([*blamed, *others]).get("tools")):
            keys: Json = {"id": "bounded-size", "tools": tools, "max_bytes": _MAX_BYTES}
            keys |= {"max_depth": _MAX_DEPTH} if any("depth" in each.proof.cause for each in cases) else {}
            self._draft.add("input", keys, "Lower it to what your users need.").closes += cases


def _without_canaries(value: Any) -> str:
    return CANARY.sub("x", repr(value))
