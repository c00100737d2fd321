"""Keep an instance at hand for trials, tidy up after each, and replace it when it is spoiled."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence

from mcpweir_fuzz.deleting import deletion_of
from mcpweir_fuzz.results.record import Record, Run
from mcpweir_fuzz.steps import Step
from mcpweir_fuzz.targets.target import Instance, Target
from mcpweir_fuzz.trace import Rig, Trace

_REMEMBERED_STEPS = 150
_MAX_UNTIDY = 1000
_SLOW_CALL_SECONDS = 0.004
_LARGE_STORE = 300_000
_LARGE_RESULT = 200_000


def is_heavy(record: Record) -> bool:
    return len(record.outcome.text) > _LARGE_RESULT


class Bench:
    def __init__(self, rig: Rig, target: Target, instance: Instance) -> None:
        self.rig = rig
        self.model = rig.model
        self.target = target
        self.on_trial: Callable[[Trace], None] = lambda _: None
        self.on_run: Callable[[Run], None] = lambda _: None  # of every trial, proofs too
        self.history: deque[Step] = deque(maxlen=_REMEMBERED_STEPS)  # the latest accepted writes
        self.calls_on_instance = self.fresh_starts = 0
        self._instance = instance
        self._is_spoiled = False
        self._untidy: deque[Trace] = deque(maxlen=_MAX_UNTIDY)

    def spoil(self) -> None:
        self._is_spoiled = True

    async def spoil_unless_mended(self) -> None:
        """Deleting the object at fault often undoes the damage, which saves a start."""
        await self.tidy_up()
        if self.target.can_reset and not self._is_spoiled:
            showing = {view.reader for each in self.model.writers for view in each.direct_views}
            reads = [step for step in self.model.overviews("") if step.tool in showing]
            run = await self.play(reads, is_proof=True)
            self._is_spoiled = not reads or any(each.failed or is_heavy(each) for each in run)

    def ask_for_fresh_state(self) -> None:
        self._is_spoiled |= self.calls_on_instance > 0

    async def instance(self) -> Instance:
        if self._is_spoiled:
            if self.target.is_process:
                await self._instance.close()
            self._instance = await self.target.fresh()
            self._is_spoiled, self.calls_on_instance = False, 0
            self.fresh_starts += self.target.can_reset
            self.history.clear()
            if self.target.can_reset:
                self._untidy.clear()
                self.rig.spares.clear()
        return self._instance

    @contextlib.asynccontextmanager
    async def trial(
        self, *, is_proof: bool = False, is_patient: bool = False, tidy: bool | None = True
    ) -> AsyncIterator[Trace]:
        """With `tidy` None, its objects are deleted along with those of a later trial."""
        await asyncio.sleep(0)
        trace = Trace(self.rig, await self.instance(), is_proof=is_proof, is_patient=is_patient)
        try:
            yield trace
        finally:
            self._finish(trace, is_watched=not is_proof)
        if tidy is not False:
            self._untidy.append(trace)
        if tidy:
            await self.tidy_up()
        if tidy and not is_proof and self.is_ill(trace):
            await self.spoil_unless_mended()

    def is_ill(self, trace: Trace) -> bool:
        """Whether a call that is known to work has met an error of the runtime."""
        usual = (each for each in trace.run if each.failed and not each.step.odd and not each.step.concurrent)
        return any(self._has_worked(each.step) and each.is_unhandled_error for each in usual)

    def started_ill(self, trace: Trace) -> bool:
        """Asked after a trial's setup. If so, the next trial gets fresh state."""
        if is_stale := self.target.can_reset and self.calls_on_instance > 0 and self.is_ill(trace):
            self.spoil()
        return is_stale

    def _has_worked(self, step: Step) -> bool:
        return step.tool in self.rig.tally.reached

    async def play(self, steps: Sequence[Step], *, is_proof: bool = False, tidy: bool | None = True) -> Run:
        async with self.trial(is_proof=is_proof, tidy=tidy) as trace:
            await trace.play(steps)
        return trace.run

    async def tidy_up(self) -> None:
        """Delete what the trials made, so that lists stay short, quotas stay free and poison goes."""
        while self._untidy and not (self._is_spoiled and self.target.can_reset):
            done = self._untidy.pop()
            trace = Trace(self.rig, await self.instance())
            trace.run.by_id, trace.gone = dict(done.run.by_id), done.gone
            for record in reversed(list(done.run)):
                if record.worked and (
                    deletion := deletion_of(self.model, record.step, done.steps, done.gone)
                ):
                    await trace.one(deletion)
            trace.steps[:0] = done.steps
            self._finish(trace, is_watched=len(trace.steps) > len(done.steps) and not self.is_ill(done))

    def _is_weighed_down(self, trace: Trace) -> bool:
        """Many servers read their whole store for each call."""
        latest = list(trace.run)[-3:]
        is_slow = bool(latest) and all(each.ended - each.started > _SLOW_CALL_SECONDS for each in latest)
        return is_slow and (self._instance.stored_bytes or 0) > _LARGE_STORE

    def _finish(self, trace: Trace, *, is_watched: bool) -> None:
        self.calls_on_instance += len(trace.steps)
        self.on_run(trace.run)
        self._is_spoiled |= trace.is_broken or self._is_weighed_down(trace)
        if is_watched:
            self.on_trial(trace)
        if self.target.is_process:
            known = self.model.profiles
            writes = (
                each for each in trace.run if each.step.tool in known and not known[each.step.tool].is_read
            )
            self.history.extend(each.step for each in writes if not each.outcome.is_marked_failed)
