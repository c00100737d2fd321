"""Which values are handles of objects that have an owner, and which arguments take them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcpweir_fuzz import words
from mcpweir_fuzz.model import Model, Profile, Source
from mcpweir_fuzz.operations import Operation
from mcpweir_fuzz.results.mentions import TASK_ID
from mcpweir_fuzz.results.record import Record, Run
from mcpweir_fuzz.shielding.naming import identifier
from mcpweir_fuzz.slots import OMITTED, Slot, path_named, value_at
from mcpweir_fuzz.steps import SENT

_LONG_HANDLE = 12
_GENERIC = words.IDENTIFYING | words.NAMING


@dataclass(eq=False)
class Kind:
    sources: list[Source]
    slots: list[tuple[Operation, Slot]] = field(default_factory=list)
    name: str = ""
    stands_alone: bool = False  # or it means something only beside the handle of its parent

    is_reused: bool = False  # as a finding has shown

    @property
    def is_chosen(self) -> bool:
        return any(each.place.startswith(SENT) for each in self.sources)

    @property
    def may_come_again(self) -> bool:
        """For another object, once this one is deleted."""
        is_short = any(len(str(each.sample)) < _LONG_HANDLE for each in self.sources)
        return self.is_reused or is_short or any(each.origin == "chosen" for each in self.sources)

    def is_taken_by(self, operation: str) -> bool:
        return any(each.name == operation for each, _ in self.slots)

    def made_in(self, run: Run) -> Iterator[tuple[Record, str]]:
        for record in (each for each in run if each.worked):
            for source in (each for each in self.sources if each.maker == record.step.tool):
                if (value := _value_of(source, record, run)) not in (None, OMITTED):
                    yield record, str(value)


def kinds_of(model: Model, operations: Sequence[Operation]) -> list[Kind]:
    kinds = _grouped(model)
    for profile in sorted(model.reached, key=lambda each: len(each.needed)):
        _choose_among(profile, kinds)
    kinds = [kind for kind in kinds if kind.stands_alone or not kind.is_chosen]
    for kind in kinds:
        kind.name = _name_of(kind, {each.name for each in kinds})
    for operation in operations:
        _link_by_name(operation, model.profiles.get(operation.name), kinds)
    return kinds


def _grouped(model: Model) -> list[Kind]:
    """Sources that go into the same slot are one kind."""
    kinds: list[Kind] = []
    for profile in model.reached:
        for name in profile.links:
            sources = list(_made(model, profile.links[name], 0))
            related = [kind for kind in kinds if set(kind.sources) & set(sources)]
            merged = [source for kind in related for source in kind.sources] + sources
            slots = [slot for kind in related for slot in kind.slots]
            slots.append((profile.operation, profile.operation.slots[name]))
            if sources:
                kinds = [
                    *(kind for kind in kinds if kind not in related),
                    Kind([*dict.fromkeys(merged)], slots),
                ]
    return kinds


def _made(model: Model, sources: Sequence[Source], depth: int) -> Iterator[Source]:
    for source in sources:
        maker = model.profiles[source.maker]
        if source.origin == "passed" and depth < len(model.profiles):
            yield from _made(model, maker.links.get(source.place.removeprefix(SENT), ()), depth + 1)
        elif source.origin in ("issued", "chosen") and source.place != TASK_ID and not maker.is_read:
            yield source


def _choose_among(profile: Profile, kinds: Sequence[Kind]) -> None:
    """A call needs an owner for just one of its handles. A tag that it filters by needs none."""
    needed = [profile.operation.slots[name] for name in profile.operation.slots if name in profile.needed]
    taken = [kind for slot in needed for kind in kinds if (profile.operation, slot) in kind.slots]
    if any(kind.stands_alone for kind in taken):
        return
    for kind in sorted(taken, key=lambda each: each.is_chosen):
        is_name = any(source.key & (_GENERIC | {"title"}) for source in kind.sources)
        if not kind.is_chosen or is_name or not profile.is_read:
            kind.stands_alone = True
            return


def _name_of(kind: Kind, taken: set[str]) -> str:
    said = Counter(word for _, slot in kind.slots for word in sorted(slot.words - _GENERIC))
    about = Counter(word for operation, _ in kind.slots for word in sorted(operation.nouns))
    nouns = [word for word, _ in said.most_common(1)] or [word for word, _ in about.most_common(1)]
    name = identifier(*nouns)
    return next(
        each for each in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 3))) if each not in taken
    )


def _link_by_name(operation: Operation, profile: Profile | None, kinds: Sequence[Kind]) -> None:
    """For an argument that the campaign never got to try. Left unchecked, it would be a way around."""
    for slot in (each for each in operation.slots.values() if not each.children and not each.options):
        was_tried = (
            profile and profile.recipe and value_at(profile.recipe.call.arguments, slot.path) is not OMITTED
        )
        if was_tried or (profile and slot.name in profile.links) or slot.is_search:
            continue
        fitting = [kind for kind in kinds if any(_is_alike(operation, slot, *each) for each in kind.slots)]
        if len(fitting) == 1 and not (fitting[0].is_chosen and operation.verb == "create"):
            fitting[0].slots.append((operation, slot))


def _is_alike(operation: Operation, slot: Slot, known: Operation, known_slot: Slot) -> bool:
    if known_slot.words - _GENERIC:
        return slot.words >= known_slot.words
    is_reference = slot.is_identifier and bool(slot.words & (known.nouns | {"parent"}))
    return is_reference or (slot.words == known_slot.words and bool(operation.nouns & known.nouns))


def _value_of(source: Source, record: Record, run: Run) -> Any:
    if source.place.startswith(SENT):
        return value_at(record.sent, path_named(source.place.removeprefix(SENT)))
    return None if source.via else run.pick(record, source.place)
