"""What a campaign keeps of its calls, so that a policy can be fitted to them and checked against them."""

from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

from mcpweir_fuzz.canaries import CANARY
from mcpweir_fuzz.results.record import Record, Run
from mcpweir_fuzz.steps import OWNER, Step

_SAMPLES_OF_A_KIND = 25
_LONGEST_SAMPLE = 100_000
_MAX_CALLS = 200_000


class Accepted(NamedTuple):
    step: Step
    sent: Any


class Sample(NamedTuple):
    record: Record
    scene: "Scene"


class Scene:
    """One sequence, with its results."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.records = [
            each for each in run if each.step.action == "call" and each.outcome.fate == "answered"
        ]
        self.has_race = any(each.step.concurrent for each in run)

    @cached_property
    def families(self) -> dict[int, frozenset[str]]:
        """For each step, the canaries of all steps that its handles connect it to."""
        groups = {each.step.id: {each.step.id} for each in self.run}
        sent = {
            each.step.id: {*each.canaries, *CANARY.findall(str(each.handles).lower())} for each in self.run
        }
        for record in self.run:
            joined = set[int]().union(
                *(groups.get(each, ()) for each in (record.step.id, *record.step.needs))
            )
            groups.update(dict.fromkeys(joined, joined))
        return {
            step: frozenset(canary for each in group for canary in sent[each])
            for step, group in groups.items()
        }


class Journal:
    def __init__(self) -> None:
        self.accepted: dict[int, Accepted] = {}
        self.scenes: list[Scene] = []
        self._samples: dict[str, dict[Record, Sample]] = {}
        self._kept: Counter[tuple[object, ...]] = Counter()

    def note(self, run: Run) -> None:
        """It keeps every accepted call, and whole sequences until it has enough of each kind."""
        for record in run:
            is_call = record.step.action == "call" and record.step.who >= OWNER and not record.step.resumes
            if is_call and len(self.accepted) < _MAX_CALLS and record.worked and not _is_bulky(record):
                self.accepted.setdefault(id(record.sent), Accepted(record.step, record.sent))
        kinds = {_kind(each, run) for each in run}
        if any(self._kept[kind] < _SAMPLES_OF_A_KIND for kind in kinds) and not any(map(_is_bulky, run)):
            self._kept.update(kinds)
            self.scenes.append(scene := Scene(Run(run)))
            for record in scene.records:
                if record.outcome.result.get("resultType", "complete") == "complete":
                    self._samples.setdefault(record.step.tool, {})[record] = Sample(record, scene)

    def samples(self, operation: str) -> list[Sample]:
        """The finished calls of one operation, each once."""
        return list(self._samples.get(operation, {}).values())


def _kind(record: Record, run: Run) -> tuple[object, ...]:
    step = record.step
    shows = min(len(record.shown), 6) // 2
    return step.tool, step.who, bool(step.odd), record.failed, shows, bool(record.strange), len(run.by_id) > 6


def _is_bulky(record: Record) -> bool:
    if len(record.outcome.text) > _LONGEST_SAMPLE:
        return True
    return bool(record.step.odd) and len(str(record.sent)) > 10 * _LONGEST_SAMPLE
