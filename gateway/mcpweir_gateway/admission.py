"""Whether one call runs: decide, check its handles, get approval, use up limits, write the record."""

import asyncio
import logging

from sqlalchemy import Connection

from mcpweir_core.errors import UnavailableError
from mcpweir_core.wire.messages import Json, RpcError, RpcRequest
from mcpweir_gateway import refusals, seals
from mcpweir_gateway.asking import Asking, Permit, as_the_server_expects, continuation
from mcpweir_gateway.client import Client
from mcpweir_gateway.passage import Call, Passage, described
from mcpweir_gateway.refusals import RefusedCallError
from mcpweir_gateway.services import Services
from mcpweir_gateway.shields.scope import ShieldScope
from mcpweir_policies.decisions import Decision, Effect, Target
from mcpweir_policies.engine import Verdict
from mcpweir_policies.ledger import Assessment, Ledger, LimitExceededError
from mcpweir_policies.shields.handles import ShieldError

log = logging.getLogger(__name__)

Tried = list[tuple[Ledger, Verdict, Assessment]]


class _Case:
    """One call, as far as it has been decided."""

    state: seals.State | None = None
    permit: Permit | None = None
    needs_commit = False
    round = 0

    def __init__(self, call: Call, request: RpcRequest, ledger: Ledger) -> None:
        self.call, self.ledger = call, ledger
        self.request = self.forwarded = request
        self.verdict = _judge(ledger, call)
        self.decision = self.verdict.decision
        self.tried: Tried = []

    @property
    def terms(self) -> str:
        return f"{self.ledger.policy.digest} {self.call.definition.digest if self.call.definition else ''}"

    @property
    def needs_asking(self) -> bool:
        effect = self.decision.effect
        return effect != "deny" and self.permit is None and (self.state is not None or effect == "ask")

    def passage(self) -> Passage:
        passage = Passage(self.forwarded, call=self.call, verdict=self.verdict, round=self.round)
        if self.permit or self.ledger.is_concerned(self.verdict):
            passage.paid_under = self.terms
        if self.verdict.flow or self.tried:
            judged = [(self.ledger, self.verdict), *((trial, verdict) for trial, verdict, _ in self.tried)]
            passage.sources = [(each, found) for each, verdict in judged if (found := each.sources(verdict))]
        return passage


class Admission:
    def __init__(self, services: Services, shields: ShieldScope) -> None:
        self._shields = shields
        self._store = services.store
        self._in_force = services.in_force
        self._asking = Asking(services)

    async def admit(self, call: Call, request: RpcRequest) -> Passage:
        await asyncio.sleep(0)  # see `Gateway.answer`
        ledger, *trials = self._in_force.ledgers(self._store)
        case = _Case(call, request, ledger)
        await asyncio.sleep(0)
        self._resume(case)
        await self._check_handles(case)
        await self._recall(case, trials)
        try:
            if case.needs_asking and (question := await self._ask(case)):
                self._record(call, case.decision, case.tried)
                return Passage(case.forwarded, question, call=call)
            await self._pay(case)
        except RefusedCallError:
            effect: Effect = "ask" if case.decision.effect == "ask" else "deny"
            self._record(call, case.decision._replace(effect=effect), case.tried)
            raise
        if case.decision.effect == "deny":
            raise self._denial(case)
        await self._commit_trials(case.tried, call)
        evidence = case.permit.evidence if case.permit else {}
        self._record(call, case.decision, case.tried, **evidence, forwarded=True)
        return case.passage()

    async def hidden(self, call: Call, decision: Decision | None) -> RpcError:
        """The caller is told nothing, so the log says why."""
        ledger, *trials = self._in_force.ledgers(self._store)
        if decision:
            self._record(call, decision, [], why=decision.reason)
        else:
            self._record(call, _judge(ledger, call).decision, await self._try(trials, call))
        return refusals.unknown(call.target)

    def admit_completion(self, call: Call) -> None:
        if denial := self._in_force.policy.lacking_scopes(call.client.caller, call.target):
            self._record(call, denial, [])
            raise refusals.refused(denial)
        self._store.audit.record("completion", **described(call.client, call.target))

    def admit_subscriptions(self, client: Client, server: str, uris: list[str]) -> list[str]:
        """An update shows that a resource has changed, so the caller must be free to read it."""
        policy = self._in_force.policy
        decisions = {
            uri: policy.judge(client.caller, Target(server, "resources", uri), {}).decision for uri in uris
        }
        for effect, rules, label in {
            (decision.effect, decision.rules, Target(server, "resources", uri).label)
            for uri, decision in decisions.items()
        }:
            named = described(client, Target(server, "resources", label))
            self._store.audit.record("subscription", **named, effect=effect, rules=rules)
        return [uri for uri, decision in decisions.items() if decision.allowed]

    def _resume(self, case: _Case) -> None:
        """A further round of a call takes up where the last one ended."""
        if "requestState" in case.request.params:
            state = case.state = seals.open_state(self._store, case.call, case.request.params["requestState"])
            case.forwarded, case.round = as_the_server_expects(case.request, state), state.round
            if case.decision.effect != "deny":
                case.permit = continuation(state, case.terms, case.request)

    async def _check_handles(self, case: _Case) -> None:
        """First, so that nobody is asked to approve what the caller does not own."""
        call, verdict = case.call, case.verdict
        if verdict.shields and case.decision.effect != "deny":
            use = self._shields.judged(call.client, call.target, verdict)
            try:
                if use.takes:
                    await self._store.database.read(use.check)
            except ShieldError as error:
                self._record(call, error.decision, [])
                raise RefusedCallError(str(error)) from None

    async def _recall(self, case: _Case, trials: list[Ledger]) -> None:
        """What limits and data flow add to the decision. A round that was paid for is not judged by them."""
        if case.permit:
            return
        case.needs_commit = case.ledger.is_concerned(case.verdict)
        if case.needs_commit and not case.ledger.can_skip_assessment(case.verdict):
            case.decision, case.needs_commit = await self._assess(case.ledger, case.call, case.verdict)
        if trials:
            case.tried = await self._try(trials, case.call)

    async def _ask(self, case: _Case) -> Json | None:
        """A question for the client, unless the call is approved or needs no approval."""
        outcome = await self._asking.pursue(
            case.call, case.request, case.verdict, case.decision, case.state, case.terms
        )
        if isinstance(outcome, dict):
            return outcome
        if outcome:
            case.permit, case.forwarded, case.round = outcome, as_the_server_expects(case.request, None), 0
        return None

    async def _pay(self, case: _Case) -> None:
        if case.decision.effect != "deny" and (case.needs_commit or case.permit):
            ledger = case.ledger if case.needs_commit else None
            try:
                await self._store.database.write(_commit, case.permit, ledger, case.call, case.verdict)
            except LimitExceededError as exceeded:
                case.decision = exceeded.decision

    def _denial(self, case: _Case) -> RpcError:
        call = case.call
        self._record(call, case.decision, case.tried)
        is_visible = case.ledger.policy.could_allow(call.client.caller, call.target)
        return refusals.refused(case.decision) if is_visible else refusals.unknown(call.target)

    async def _assess(self, ledger: Ledger, call: Call, verdict: Verdict) -> Assessment:
        if not ledger.is_concerned(verdict):
            return Assessment(verdict.decision, needs_commit=False)
        return await self._store.database.read(ledger.assess, call.client.caller, call.target, verdict)

    async def _try(self, trials: list[Ledger], call: Call) -> Tried:
        tried = []
        for trial in trials:
            verdict = _judge(trial, call)
            try:
                tried.append((trial, verdict, await self._assess(trial, call, verdict)))
            except UnavailableError as error:  # what only logs must not refuse
                log.warning("The %s policy was not tried: %s", trial.name, error)
        return tried

    async def _commit_trials(self, tried: Tried, call: Call) -> None:
        for trial, verdict, assessment in tried:
            try:
                if assessment.needs_commit and assessment.decision.effect != "deny":
                    await self._store.database.write(
                        trial.commit, call.client.caller, call.target, verdict, force=True
                    )
            except UnavailableError as error:
                log.warning("The %s policy missed a call: %s", trial.name, error)

    def _record(self, call: Call, decision: Decision, tried: Tried, **more: object) -> None:
        if call.restored and call.restored.values:
            more["restored"] = len(call.restored.values)
        if decision.approvers:
            more["approvers"] = decision.approvers
        for trial, _, (other, _) in tried:
            if other.effect != decision.effect or (not other.allowed and other.rules != decision.rules):
                more[trial.name] = {"effect": other.effect, "rules": other.rules}
        named = described(call.client, call.target)
        self._store.audit.record("call", **named, effect=decision.effect, rules=decision.rules, **more)


def _judge(ledger: Ledger, call: Call) -> Verdict:
    schema = call.definition.schema if call.definition and call.target.kind == "tools" else None
    verdict = ledger.policy.judge(call.client.caller, call.target, call.arguments, schema)
    return call.restored.judged(verdict) if call.restored else verdict


def _commit(
    connection: Connection, permit: Permit | None, ledger: Ledger | None, call: Call, verdict: Verdict
) -> None:
    """In one transaction, so that a call which a limit refuses keeps its approval."""
    if permit:
        permit.spend(connection)
    if ledger:
        ledger.commit(connection, call.client.caller, call.target, verdict)
