"""What a campaign did not check, and why. Not checked is not clean."""

from collections.abc import Iterator

from mcpweir_core.findings.finding import Skipped
from mcpweir_core.sandbox.advice import NO_WRITING, grants_for
from mcpweir_core.text import visible
from mcpweir_fuzz.checks import CHECKS, crash, handle_cross_user, hang, state_leak, state_poisoned
from mcpweir_fuzz.lab import Lab
from mcpweir_fuzz.schedule import LEARNING, Schedule
from mcpweir_fuzz.selection import Selection
from mcpweir_fuzz.targets.process import ProcessTarget


def omissions(
    lab: Lab, schedule: Schedule, selection: Selection, *, has_ended_early: bool
) -> Iterator[Skipped]:
    cut_short = "The campaign ended before it had finished."
    if not has_ended_early:
        cut_short = "Its time ran out before it had finished. Raise --max-time."
    if LEARNING not in schedule.finished:
        yield Skipped(LEARNING, cut_short)
    for check in CHECKS:
        if check not in lab.checks:
            yield Skipped(check.rule.id, "It was not named with --check.")
        elif reason := check.lacks(lab) if check.rule.id in schedule.finished else cut_short:
            yield Skipped(check.rule.id, reason)
        elif check in (state_leak.CHECK, handle_cross_user.CHECK) and not lab.others:
            yield Skipped(
                check.rule.id, "Only a caller with no token was tried. It needs a second --identity."
            )
    if schedule.sweep and schedule.sweep.remaining:
        reason = (
            f"{schedule.sweep.remaining} odd values were not tried. With --corpus, the next run starts there."
        )
        yield Skipped(state_poisoned.CHECK.rule.id, reason)
    for (name, *_), suspect in lab.suspects.items():
        yield Skipped(name, f"Seen once, with no time left to confirm it: {suspect.case.proof.message}")
    for key, proof in lab.dismissed.items():
        if key[0] in (crash.CHECK.rule.id, hang.CHECK.rule.id) and key not in lab.cases:
            yield Skipped(key[0], f"Seen once, and not again in a replay: {proof.message}")
    yield from (Skipped(f"tool {tool}", f"Not called: {why}.") for tool, why in selection.left_out.items())
    yield from _neglected_tools(lab)
    for name, said in lab.bench.rig.tally.hindered.items():
        yield from (Skipped(f"tool {name}", f"The sandbox stopped it. {hint}") for hint in _hints(lab, said))


def refused_writes(lab: Lab) -> list[str]:
    """Errors, since a server that could not store anything would pass every check of its state."""
    tally = lab.bench.rig.tally
    stopped = {
        name: said
        for name, said in tally.hindered.items()
        if name not in tally.reached and NO_WRITING.search(said)
    }
    names = visible(", ".join(stopped), 300)
    return [f"The sandbox stopped {names}. {hint}" for hint in _hints(lab, " ".join(stopped.values()))]


def _hints(lab: Lab, said: str) -> Iterator[str]:
    if isinstance(lab.target, ProcessTarget) and lab.target.sandbox:
        yield from grants_for(lab.target.sandbox, said)


def _neglected_tools(lab: Lab) -> Iterator[Skipped]:
    rig = lab.bench.rig
    for name, profile in lab.model.profiles.items():
        if why := rig.pace.set_aside.get(name):
            yield Skipped(f"tool {name}", f"It was set aside after a few calls: {why}.")
        elif profile.operation.is_tool and profile.recipe is None:
            said = f" It said: “{profile.refusal}”" if profile.refusal else ""
            advice = "Give it an example in a campaign file."
            yield Skipped(f"tool {name}", f"It accepted no ordinary call. {advice}{said}")
