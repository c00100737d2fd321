"""A whole campaign. However it ends, it stops its servers and gives the report so far."""

import asyncio
import logging
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from mcpweir_core.client.connection import CredentialRefusedError, ServerError
from mcpweir_core.errors import OperatorError
from mcpweir_core.findings.finding import Report, fingerprint_of
from mcpweir_fuzz import reporting
from mcpweir_fuzz.bench import Bench
from mcpweir_fuzz.caller import Caller
from mcpweir_fuzz.canaries import Canaries
from mcpweir_fuzz.checks import (
    CHECKS,
    state_poisoned,
)
from mcpweir_fuzz.corpus import Corpus
from mcpweir_fuzz.inputs.drawn import Drawer
from mcpweir_fuzz.lab import Lab, unconfirmed
from mcpweir_fuzz.model import Model
from mcpweir_fuzz.omissions import omissions, refused_writes
from mcpweir_fuzz.operations import Operation, list_operations
from mcpweir_fuzz.pace import Pace
from mcpweir_fuzz.proofs import Check
from mcpweir_fuzz.results.outcome import Outcome
from mcpweir_fuzz.results.record import Record
from mcpweir_fuzz.schedule import Schedule
from mcpweir_fuzz.selection import Selection, select
from mcpweir_fuzz.settings import CampaignFile, Limits
from mcpweir_fuzz.shielding.emitting import Emission
from mcpweir_fuzz.steps import OWNER, Experiment, Step
from mcpweir_fuzz.tally import Tally
from mcpweir_fuzz.targets.identities import Identities
from mcpweir_fuzz.targets.target import Target, TargetLostError
from mcpweir_fuzz.token_watch import TokenWatch
from mcpweir_fuzz.trace import Rig

log = logging.getLogger(__name__)


@dataclass
class Plan:
    target: Target
    identities: Identities
    file: CampaignFile
    limits: Limits
    corpus: Corpus
    checks: Sequence[Check]
    server: str | None = None  # its name in the config
    replays: Sequence[tuple[str, Experiment]] = ()  # in place of a campaign
    emission: Emission | None = None


class Campaign:
    def __init__(self, plan: Plan, agree: Callable[[Selection], Awaitable[None]]) -> None:
        """`agree` sees the tools before any is called, and raises to refuse."""
        self.tally = Tally()
        self._plan = plan
        self._agree = agree
        self._caller = Caller(plan.identities, plan.limits.rate)
        self._drawer = Drawer()
        self._selection = Selection([], {}, [])
        self._operations: list[Operation] = []
        self._lab: Lab | None = None
        self._errors: list[str] = []
        self._ended_by = ""

    async def run(self) -> Report:
        """Raises only before the first call. Cancelling it after that ends it with a report."""
        try:
            lab = self._lab = await self._open()
            self.tally.started = time.monotonic()
            schedule = Schedule(lab, self._plan.corpus, self._plan.limits)
            try:
                await self._work(lab, schedule)
            except asyncio.CancelledError:
                self._errors.append("The campaign was interrupted.")
            except TargetLostError as error:
                self._blame_for_loss(lab, str(error))
            except OperatorError as error:
                self._errors.append(self._plan.identities.redacted(str(error)))
            except Exception as error:  # a fault of ours must not cost what was found
                log.exception("The campaign has failed")
                self._errors.append(
                    f"The campaign failed with {type(error).__name__}, which is a fault of mcpweir."
                )
            self._save(lab)
            return await self._emit(lab, self._report(lab, schedule))
        finally:
            self._drawer.close()
            await self._plan.target.close()

    def figures(self) -> dict[str, object]:
        seconds, lab = time.monotonic() - self.tally.started, self._lab
        reached = {lab.model.profiles[name].operation.tool for name in self.tally.reached} if lab else set()
        share = self.tally.live_share(lab.model.handle_slots) if lab else None
        return {
            "calls": self._caller.requests,
            "seconds": round(seconds, 1),
            "calls_a_second": round(self._caller.requests / max(seconds, 0.001)),
            "tools": len(self._selection.tools),
            "tools_reached": len(reached.intersection(self._selection.tools)),
            "live_handle_share": share and round(share, 3),
            "seed": self._plan.limits.seed,
        }

    @property
    def findings_so_far(self) -> int:
        return len(self._lab.cases) if self._lab else 0

    async def _open(self) -> Lab:
        plan, identities = self._plan, self._plan.identities
        await identities.start()
        instance = await plan.target.fresh()
        try:
            async with asyncio.timeout(max(plan.limits.hang_after, 30)):
                operations = await list_operations(
                    await instance.connection(OWNER), identities.secrets.redacted_json
                )
        except CredentialRefusedError as error:
            whose = (
                f"the token of {identities.name_of(OWNER)}"
                if identities.users
                else "a caller with no token. Give --identity"
            )
            raise OperatorError(f"The server answers HTTP {error.http_status} to {whose}.") from None
        except ServerError as error:
            raise OperatorError(f"The server {error}.") from None
        except TimeoutError:
            raise OperatorError("The server did not say in time what it offers.") from None
        if len(operations) == 1:
            raise OperatorError("The server offers no tools, resources or prompts to this caller.")
        self._operations, self._selection = operations, select(operations, plan.file)
        await self._agree(self._selection)
        model, seed = Model(self._selection.operations, self._selection.shared), plan.limits.seed
        # A URL keeps what earlier campaigns wrote, so its canaries must not follow the seed.
        start = seed * 1_000_003 if plan.target.is_process else secrets.randbits(40)
        watch = TokenWatch(identities, self._caller, _listing(operations), plan.limits.hang_after / 2)
        canaries, chance = Canaries(start, has_users=bool(identities.users)), random.Random(seed)  # nosec B311
        rig = Rig(model, identities, self._caller, watch, canaries, self.tally, chance, Pace(plan.limits))
        lab = Lab(Bench(rig, plan.target, instance), self._drawer, plan.file, plan.checks)
        lab.swept = plan.corpus.swept
        if plan.emission:
            lab.bench.on_run = plan.emission.journal.note
        return lab

    async def _work(self, lab: Lab, schedule: Schedule) -> None:
        if self._plan.replays:
            self._errors += await schedule.replay(self._plan.replays)
            return
        await schedule.run()
        if not (lab.target.is_process or lab.identities.users):  # users are watched all along
            await lab.bench.rig.watch.renew_if_dead(await lab.bench.instance(), OWNER)
        self._errors += refused_writes(lab)
        if self._selection.tools and not any(each.operation.is_tool for each in lab.model.reached):
            self._errors.append("No tool accepted a call. Give example arguments in a campaign file.")

    async def _emit(self, lab: Lab, report: Report) -> Report:
        """However that ends, the findings are still reported."""
        if (emission := self._plan.emission) is None:
            return report
        self.tally.phase = "shielding"
        seconds = 0 if report.errors else self._plan.limits.max_time / 3
        try:
            await emission.write(lab, self._operations, report, seconds)
        except asyncio.CancelledError:
            problem = "It was interrupted."
        except OperatorError as error:
            problem = self._plan.identities.redacted(str(error))
        except Exception as error:
            log.exception("Drafting the policy has failed")
            problem = f"It failed with {type(error).__name__}, which is a fault of mcpweir."
        else:
            return report
        return replace(report, errors=[*report.errors, f"No policy was written. {problem}"], ended_by="")

    def _blame_for_loss(self, lab: Lab, error: str) -> None:
        self._errors.append(error)
        suspects = [(key, each.case) for key, each in lab.suspects.items() if each.case.check.spoils]
        poisoned = [case for case in lab.cases.values() if case.check is state_poisoned.CHECK]
        for case in poisoned[-1:]:
            self._ended_by = fingerprint_of(case.check.rule.id, case.proof.cause)
        for key, case in suspects[-1:]:
            del lab.suspects[key]
            lab.keep(unconfirmed(case, "The server did not come back, so this was not replayed."))
            self._ended_by = fingerprint_of(case.check.rule.id, case.proof.cause)

    def _save(self, lab: Lab) -> None:
        corpus = self._plan.corpus
        known = [each for _, each in corpus.faults]
        try:
            corpus.save(
                (case.check.rule.id, case.experiment)
                for case in lab.cases.values()
                if case.experiment not in known
            )
        except OperatorError as error:
            self._errors.append(str(error))

    def _report(self, lab: Lab, schedule: Schedule) -> Report:
        plan = self._plan
        skipped = omissions(lab, schedule, self._selection, has_ended_early=bool(self._errors))
        return Report(
            command="fuzz",
            target=plan.server or plan.target.label,
            rules=[check.rule for check in CHECKS if not plan.replays or check.rule.id in dict(plan.replays)],
            findings=[
                reporting.finding_of(case, plan.identities, plan.server) for case in lab.cases.values()
            ],
            skipped=[] if plan.replays else list(skipped),
            errors=self._errors,
            ended_by=self._ended_by,
            summary=self.figures(),
            handles=reporting.handle_flows(lab.model),
        )


def _listing(operations: Sequence[Operation]) -> Record:
    """The one call that is known to work before any tool has been called."""
    operation = next(each for each in operations if each.method == "tools/list")
    return Record(Step(operation.name), operation, Outcome("answered"), {})
