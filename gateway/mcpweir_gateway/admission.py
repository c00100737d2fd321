"""Whether one call runs: decide, get approval, use up limits, write the record. In that order."""

import asyncio
import logging

from sqlalchemy import Connection

from mcpweir_core.errors import UnavailableError
from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json, RpcError, RpcRequest
from mcpweir_gateway import refusals, seals
from mcpweir_gateway.asking import Asking, Permit, as_the_server_expects, continuation
from mcpweir_gateway.client import Client
from mcpweir_gateway.passage import Call, Passage
from mcpweir_gateway.refusals import RefusedCallError
from mcpweir_gateway.services import Services
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.engine import Verdict
from mcpweir_policies.ledger import Assessment, Ledger, LimitExceededError

log = logging.getLogger(__name__)

Tried = list[tuple[Ledger, Verdict, Assessment]]


class Admission:
    def __init__(self, services: Services) -> None:
        self._store = services.store
        self._in_force = services.in_force
        self._asking = Asking(services)

    async def admit(self, call: Call, request: RpcRequest) -> Passage:
        await asyncio.sleep(0)  # see `Gateway.answer`
        ledger, *trials = self._in_force.ledgers(self._store)
        passage, verdict = Passage(request, call=call), _judge(ledger, call)
        await asyncio.sleep(0)
        terms = f"{ledger.policy.digest} {call.definition.digest if call.definition else ''}"
        state = None
        if "requestState" in request.params:
            state = seals.open_state(self._store, call, request.params["requestState"])
            passage.request, passage.round = as_the_server_expects(request, state), state.round

        permit = continuation(state, terms, request) if verdict.decision.effect != "deny" else None
        decision, needs_commit = verdict.decision, not permit and ledger.is_concerned(verdict)
        if needs_commit and not ledger.can_skip_assessment(verdict):
            decision, needs_commit = await self._assess(ledger, call, verdict)
        tried = [] if permit or not trials else await self._try(trials, call)
        try:
            if decision.effect != "deny" and permit is None and (state or decision.effect == "ask"):
                outcome = await self._asking.pursue(call, request, verdict, decision, state, terms)
                if isinstance(outcome, dict):
                    passage.question = outcome
                    self._record(call, decision, tried)
                    return passage
                if permit := outcome:
                    passage.request, passage.round = as_the_server_expects(request, None), 0
            if decision.effect != "deny" and (needs_commit or permit):
                await self._store.database.write(
                    _commit, permit, ledger if needs_commit else None, call, verdict
                )
        except LimitExceededError as exceeded:
            decision = exceeded.decision
        except RefusedCallError:
            self._record(
                call, decision if decision.effect == "ask" else decision._replace(effect="deny"), tried
            )
            raise
        if decision.effect == "deny":
            self._record(call, decision, tried)
            is_visible = ledger.policy.could_allow(call.client.caller, call.target)
            raise refusals.refused(decision) if is_visible else refusals.unknown(call.target)

        await self._commit_trials(tried, call)
        self._record(call, decision, tried, **(permit.evidence if permit else {}), forwarded=True)
        passage.verdict = verdict
        if permit or ledger.is_concerned(verdict):
            passage.paid_under = terms
        if verdict.flow or tried:
            judged = [(ledger, verdict), *((trial, its_verdict) for trial, its_verdict, _ in tried)]
            passage.sources = [(each, found) for each, result in judged if (found := each.sources(result))]
        return passage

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
        self._store.audit.record("completion", **_described(call.client, call.target))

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
            described = _described(client, Target(server, "resources", label))
            self._store.audit.record("subscription", **described, effect=effect, rules=rules)
        return [uri for uri, decision in decisions.items() if decision.allowed]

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
        if decision.approvers:
            more["approvers"] = decision.approvers
        for trial, _, (other, _) in tried:
            if other.effect != decision.effect or (not other.allowed and other.rules != decision.rules):
                more[trial.name] = {"effect": other.effect, "rules": other.rules}
        described = _described(call.client, call.target)
        self._store.audit.record("call", **described, effect=decision.effect, rules=decision.rules, **more)


def _judge(ledger: Ledger, call: Call) -> Verdict:
    schema = call.definition.schema if call.definition and call.target.kind == "tools" else None
    return ledger.policy.judge(call.client.caller, call.target, call.arguments, schema)


def _commit(
    connection: Connection, permit: Permit | None, ledger: Ledger | None, call: Call, verdict: Verdict
) -> None:
    """In one transaction, so that a call which a limit refuses keeps its approval."""
    if permit:
        permit.spend(connection)
    if ledger:
        ledger.commit(connection, call.client.caller, call.target, verdict)


def _described(client: Client, target: Target) -> Json:
    caller, label = client.caller, target.label
    described = {
        "user": caller.id,
        "name": caller.name,
        "groups": caller.groups,
        "client": caller.client_id,
        "server": target.server,
        "kind": target.kind,
        "target": label if len(label) <= 200 and label.isprintable() else visible(label, 200),
    }
    return described | {"trace": client.trace_id} if client.trace_id else described
