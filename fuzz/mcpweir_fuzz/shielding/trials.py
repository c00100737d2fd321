"""A campaign stops at the first harmful value of an argument. A shield must also know about the others."""

import asyncio
import contextlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mcpweir_core.errors import OperatorError
from mcpweir_fuzz.canaries import SAMPLE
from mcpweir_fuzz.inputs.odd import oddities
from mcpweir_fuzz.inputs.plain import DATE, MOMENT, UUID, spelled
from mcpweir_fuzz.lab import Lab
from mcpweir_fuzz.proofs import Case
from mcpweir_fuzz.results.record import Record
from mcpweir_fuzz.shielding import constraints
from mcpweir_fuzz.shielding.kinds import Kind
from mcpweir_fuzz.slots import OMITTED, Slot, value_at, with_value
from mcpweir_fuzz.steps import Step, Text, mapped

_WORD = Text()
_FORMED = (DATE, MOMENT, "2041-03-14T09:30:00", "09:30:00Z", "12", UUID)
_LONG = 40
_BISECTIONS = 7


@dataclass
class Values:
    """What is known of the values of one argument."""

    slot: Slot
    harmful: list[Any]
    harmless: list[Any] = field(default_factory=list)
    is_parsed: bool = False


class Trials:
    def __init__(self, lab: Lab, seconds: float) -> None:
        self._lab = lab
        self._deadline = time.monotonic() + seconds

    async def explore(self, case: Case, culprit: Record, values: Values, share: float) -> None:
        """Adds to `values`, for that share of the remaining time."""
        values.is_parsed = constraints.form_of(values.harmless) is not None
        seconds = (self._deadline - time.monotonic()) * share
        if seconds <= 0 or values.slot.hazard:
            return
        with contextlib.suppress(TimeoutError, OperatorError):  # the latter if the server is gone
            async with asyncio.timeout(seconds):
                await self._explore(_Trial(self._lab, case, culprit, values), values)
                return
        self._lab.bench.spoil()

    async def _explore(self, trial: "_Trial", values: Values) -> None:
        slot, first = values.slot, values.harmful[0]
        if slot.is_free_text and isinstance(first, str):
            if not values.harmless:
                values.is_parsed = await trial.of(_WORD) is not False
            if values.is_parsed:
                # Two forms can each be harmless and not go together, as times with and without a zone.
                for each in _FORMED if not values.harmless else ():
                    await trial.of(each, beside=values.harmless[:1])
                if any(str(each).isdigit() for each in values.harmless):
                    await trial.of("1.5")
                await trial.of("")
                return
            await self._narrow(trial, values, first)
        plain = value_at(self._lab.model.profiles[trial.operation].arguments, slot.path)
        for oddity in oddities(slot, plain, takes_handle=False):
            if await trial.of(oddity.value) and isinstance(values.harmful[-1], str):
                await self._narrow(trial, values, values.harmful[-1])

    async def _narrow(self, trial: "_Trial", values: Values, text: str) -> None:
        """To the characters, or the length, that do the harm."""
        characters = dict.fromkeys(re.sub(r"[A-Za-z0-9 ]", "", text)) if "zq" in text else {}
        for character in characters if len(characters) > 1 else ():
            await trial.of(Text(f"{{canary}}a{character}b"))
        if not characters and len(text) > _LONG:
            low, high = 10, len(text)
            for length in [high - 1, *[0] * _BISECTIONS]:
                length = length or int((low * high) ** 0.5)
                if low < length < high:
                    is_harmful = await trial.of(Text(padding=length - 10))
                    low, high = (low, length) if is_harmful else (length, high)


class _Trial:
    """The proof of a finding, with another value in place of the harmful one."""

    def __init__(self, lab: Lab, case: Case, culprit: Record, values: Values) -> None:
        self.operation = culprit.step.tool
        self._lab, self._check, self._values = lab, case.check, values
        self._culprit = culprit
        self._experiment = case.experiment.without({each.step.id for each in case.proof.asides})

    async def of(self, symbol: Any, beside: Sequence[Any] = ()) -> bool | None:
        """Whether it does harm. None if it is refused, by the server or by the gateway as it is."""
        lab, path, culprit = self._lab, self._values.slot.path, self._culprit.step
        sample = with_value(self._culprit.sent, path, mapped(symbol, _spelled))
        if "\\ud8" in ascii(sample) or not self._culprit.operation.admits(sample):
            return None
        changed = replace(culprit, arguments=with_value(culprit.arguments, path, symbol))
        others = [
            culprit.copy(arguments=with_value(culprit.arguments, path, each), role="") for each in beside
        ]
        steps = [
            step
            for each in self._experiment.steps
            for step in ([*others, changed] if each.id == culprit.id else [each])
        ]
        run = await lab.bench.play(steps, is_proof=True)
        record = run.by_id.get(culprit.id)
        if record is None or record.outcome.fate == "unsent":
            return None
        value = value_at(record.sent, path)
        if any(self._check.judge(run)):
            self._values.harmful.append(value)
            if self._check.spoils:
                await lab.bench.spoil_unless_mended()
            return True
        # On state that is damaged for good, nothing can be seen to do harm.
        if record.failed or any(each.failed for each in run.role("before")):
            return None
        self._values.harmless += [] if value is OMITTED else [value]
        return False


async def starts_anew(lab: Lab, kind: Kind) -> bool:
    """Whether a restart makes the server forget its objects, and issue their handles again."""
    if kind.is_chosen or not (kind.may_come_again and lab.target.can_restart):
        return False
    before, after = (lab.model.recipe(kind.sources[0].maker) for _ in range(2))
    restart = Step("(restart)", action="restart")
    with contextlib.suppress(OperatorError):
        await lab.bench.play([restart], is_proof=True)
        run = await lab.bench.play([*before.steps, restart.copy(), *after.steps], is_proof=True)
        made = {record.step.id: value for record, value in kind.made_in(run)}
        return made.get(before.call.id, 0) == made.get(after.call.id)
    return False


def _spelled(symbol: Any) -> Any:
    return spelled(symbol, SAMPLE, "") if type(symbol) is Text else symbol
