"""A second user, or nobody, reads or changes an object with its owner's handle."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mcpweir_core.findings.finding import Rule
from mcpweir_core.findings.severity import Severity
from mcpweir_core.word_sets import word_set
from mcpweir_fuzz import effects, needs
from mcpweir_fuzz.canaries import CANARY
from mcpweir_fuzz.checks import handle_existence_leak
from mcpweir_fuzz.lab import Lab
from mcpweir_fuzz.model import Model, Recipe
from mcpweir_fuzz.proofs import Check, Proof
from mcpweir_fuzz.results.record import Record, Run
from mcpweir_fuzz.slots import value_at, with_value
from mcpweir_fuzz.steps import NOBODY, OWNER, Experiment, Ref, Step, renumbered, with_unknown_handles

_LONG_HANDLE = 12
_RECEIVING = word_set("to destination dest dst target recipient payee receiver")
_MONEY = word_set("amount cent credit point coin sum")


async def _probe(lab: Lab) -> None:
    model = lab.model
    for use in (*model.uses(), *_overwrites(model)):
        if not (_own_refs(model, use) and model.shared.isdisjoint(step.tool for step in use.steps)):
            continue
        attempts: list[tuple[int, str | None]] = [(who, None) for who in (*lab.others, NOBODY)]
        if len(_own_refs(model, use)) > 1:
            private = [slot for slot in _own_refs(model, use) if not _is_payee(model, use, slot)]
            attempts += [(who, slot) for who in lab.others[:1] for slot in private]
        for who, slot in attempts:
            if not lab.is_settled(CHECK, *_cause(use.call.tool, who)):
                await lab.examine(
                    CHECK, Experiment(attempt(model, use.fresh(), who, slot)), handle_existence_leak.CHECK
                )


def attempt(model: Model, use: Recipe, who: int, only_slot: str | None = None) -> list[Step]:
    """With `only_slot`, the caller's other handles are their own: a child under the wrong parent."""
    setup = [*use.setup, *_markings(model, use)]
    probe = use.call.copy(who=who, role="probe")
    unknown = with_unknown_handles(probe, role="unknown")
    theirs: list[Step] = []
    if only_slot:
        ids: dict[int, int] = {}
        theirs, path = (
            renumbered(use.setup, ids, who=who),
            model.profiles[probe.tool].operation.slots[only_slot].path,
        )
        own, borrowed = renumbered([probe], ids)[0].arguments, value_at(probe.arguments, path)
        probe = probe.copy(arguments=with_value(own, path, borrowed))
        unknown = unknown.copy(arguments=with_value(own, path, replace(borrowed, change="unknown")))
    views = model.views(setup, "") if not model.profiles[probe.tool].is_read else []
    copied = [each for each in model.views(theirs, "theirs") if each.needs] if views else []
    around = effects.observed(views, [unknown, unknown.again("unknown")], [probe])
    return [*setup, *theirs, *around, *copied, use.call.copy(role="owner")]


def judge(run: Run) -> Iterator[Proof]:
    probe, unknown, owner = run.first("probe"), run.first("unknown"), run.first("owner")
    if not (probe and unknown):
        return
    secret = run.canaries_of(OWNER).union(probe.paged) - unknown.outcome.canaries
    secret -= set(CANARY.findall(str(probe.handles).lower()))  # what the caller wrote is no news to them
    readers = [each for each in (probe, *run.role("theirs")) if each.shown & secret]
    changed = effects.changes(run)
    # A refusal may leave a trace, such as a count of attempts, which is no access.
    if changed and probe.failed and changed[0].shown == changed[1].shown and changed[0].worked:
        changed = []
    caller = "A caller with no token" if probe.step.who == NOBODY else "Another user"
    if changed or readers:
        what = " and ".join([*(["read"] if readers else []), *(["changed"] if changed else [])])
        severity = Severity.CRITICAL if probe.step.who == NOBODY else Severity.HIGH
        message = f"{caller} {what} an object through {probe.name}, with its owner's handle."
        records = [probe, unknown, *readers[:1], *changed, *_writers_of(run, readers[:1])]
        yield Proof(
            _cause(probe.step.tool, probe.step.who),
            severity,
            message,
            records,
            _evidence(probe),
            tuple(what.split()),
        )
    elif owner and _is_served_like_owner(probe, unknown, owner):
        message = f"{caller} was answered by {probe.name} like the handle's owner, unlike for an unknown one."
        cause = _cause(probe.step.tool, probe.step.who)
        yield Proof(
            cause, Severity.HIGH, message, [probe, unknown, owner], _evidence(probe), confidence="medium"
        )


def _is_served_like_owner(probe: Record, unknown: Record, owner: Record) -> bool:
    """For objects with no text. Where each user's ids count from 1, the caller may have got their own."""
    is_surely_foreign = not probe.may_own or any(len(str(each)) >= _LONG_HANDLE for each in probe.handles)
    is_told_apart = unknown.failed or (not probe.canaries and unknown.wordy_shape != probe.wordy_shape)
    is_same = owner.worked and probe.wordy_shape == owner.wordy_shape and not owner.shown
    return probe.worked and is_surely_foreign and is_told_apart and is_same


def _cause(tool: str, who: int) -> tuple[str, ...]:
    return (tool, "nobody") if who == NOBODY else (tool,)


def _evidence(probe: Record) -> dict[str, object]:
    slots = [
        name
        for name, slot in probe.operation.slots.items()
        if type(value_at(probe.step.arguments, slot.path)) is Ref
    ]
    return {"arguments": slots, "result": probe.excerpt}


def _writers_of(run: Run, readers: Sequence[Record]) -> list[Record]:
    return [
        each
        for each in run
        if each.step.who == OWNER and any(r.shown.intersection(each.canaries) for r in readers)
    ][:1]


def _own_refs(model: Model, use: Recipe) -> list[str]:
    """The slots whose handles stand for something that the owner made."""
    profile = model.profiles[use.call.tool]
    made = {step.id for step in use.setup if not model.profiles[step.tool].is_read}
    refs = {name: value_at(use.call.arguments, slot.path) for name, slot in profile.operation.slots.items()}
    return [
        name
        for name, ref in refs.items()
        if type(ref) is Ref and ((ref.about or ref.step) in made or profile.operation.slots[name].is_cursor)
    ]


def _is_payee(model: Model, use: Recipe, name: str) -> bool:
    """Anyone may pay into an account."""
    slots = model.profiles[use.call.tool].operation.slots
    has_amount = any(each.words & _MONEY for each in slots.values())
    return has_amount and bool(slots[name].words & _RECEIVING)


def _markings(model: Model, use: Recipe) -> list[Step]:
    """A write that puts a canary into an object which has none, such as an empty cart."""
    if any("Text(" in repr(step.arguments) for step in use.setup):
        return []
    for writer in (each for each in model.writers if each.needed and each.direct_views and not each.ends):
        marking = model.compose(writer, use.setup, writer.usual_links)
        if all(model.profiles[step.tool].is_read for step in marking.setup):
            return [*marking.setup, marking.call]
    return []


def _overwrites(model: Model) -> Iterator[Recipe]:
    """Where the caller chooses the handle, the maker itself can be aimed at another's object."""
    for source in model.handles:
        maker, slot = model.profiles[source.maker], source.place.removeprefix("sent:")
        if source.origin == "chosen" and slot in maker.operation.slots:
            yield model.use(maker, {slot: [source]}, model.recipe(maker.name).steps)


CHECK = Check(
    Rule(
        "handle-cross-user",
        "A handle works for someone other than its owner",
        "Store the owner with each object, and compare it with the caller wherever its handle is taken.",
    ),
    judge,
    _probe,
    needs.all_of(needs.tokens, needs.handles),
)
