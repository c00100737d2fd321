"""What a policy remembers between calls: the use of limits, and data flow. Every worker shares it."""

import json
import time
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from mcpweir_core.storage.master_key import MasterKey
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_policies import limits
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.engine import Policy, Verdict
from mcpweir_policies.flow import FlowState
from mcpweir_policies.policy_file import Limit, Trusted, Untrusted

# As text, since SQLAlchemy would compile an upsert anew for each call.
_READ = text("SELECT sealed_value, expires_at FROM ledger WHERE key = :key")
# A row that is not there cannot be locked, so this makes it first.
_CLAIM = text(
    "INSERT INTO ledger (key, sealed_value, expires_at) VALUES (:key, '', 0) "
    "ON CONFLICT (key) DO UPDATE SET key = :key RETURNING sealed_value, expires_at"
)
_WRITE = text("UPDATE ledger SET sealed_value = :sealed_value, expires_at = :expires_at WHERE key = :key")


class LimitExceededError(Exception):
    def __init__(self, decision: Decision) -> None:
        self.decision = decision


class Assessment(NamedTuple):
    decision: Decision
    needs_commit: bool


class Ledger:
    def __init__(self, policy: Policy, master_key: MasterKey, name: str = "enforced") -> None:
        """Policies with different names keep their state apart."""
        self.policy = policy
        self.name = name
        self._flow = policy.file.flow
        self._master_key = master_key

    def is_concerned(self, verdict: Verdict) -> bool:
        return verdict.decision.effect != "deny" and bool(verdict.charges or self._follows(verdict))

    def can_skip_assessment(self, verdict: Verdict) -> bool:
        """`commit` checks limits by itself. Only before a person is asked must they be checked ahead."""
        return verdict.decision.allowed and not self._follows(verdict)

    def assess(self, connection: Connection, caller: Caller, target: Target, verdict: Verdict) -> Assessment:
        """The whole decision. It changes nothing, so a call that is not approved leaves no trace."""
        now = time.time()
        for key, limit, amount in self._charges(caller, verdict):
            if refusal := limits.refusal(limit, self._read(connection, key) or [], amount, now):
                return Assessment(refusal, needs_commit=True)
        if not (self._flow and self._follows(verdict)):
            return Assessment(verdict.decision, bool(verdict.charges))
        state = self._flow_state(connection, caller, lock=False)
        after = replace(state, called=dict(state.called))
        after.note_call(self._flow, target, verdict, now)
        return Assessment(state.narrow(self._flow, verdict), bool(verdict.charges) or after != state)

    def commit(
        self, connection: Connection, caller: Caller, target: Target, verdict: Verdict, *, force: bool = False
    ) -> None:
        """Note a call that is about to run. Past a limit it raises, which undoes the transaction."""
        for key, limit, amount in self._charges(caller, verdict):
            usage, now = self._read(connection, key, lock=True) or [], time.time()
            if not force and (refusal := limits.refusal(limit, usage, amount, now)):
                raise LimitExceededError(refusal)
            usage = limits.charged(limit, usage, amount, now)
            self._write(connection, key, usage, usage[-1][0] + limit.window)
        if self._flow and self._follows(verdict):
            state = self._flow_state(connection, caller, lock=True)
            state.note_call(self._flow, target, verdict, time.time())
            self._save(connection, caller, state)

    def sources(self, verdict: Verdict) -> list[Trusted]:
        return [entry for entry in verdict.flow if isinstance(entry, Trusted)]

    def sources_of_task(self, caller: Caller, target: Target) -> list[Trusted | Untrusted]:
        """A task's arguments are gone, so a condition that needs them counts on the safe side."""
        return [
            step.selector
            for hurdle in self.policy.plan(caller, target).hurdles
            for step in hurdle.steps
            if isinstance(step.selector, Untrusted)
            or (isinstance(step.selector, Trusted) and step.open_condition is None)
        ]

    def observe(
        self, connection: Connection, caller: Caller, target: Target, sources: list[Any], result: Any
    ) -> None:
        """Learn from a tool's structured result, before the caller gets it."""
        if self._flow:
            state = self._flow_state(connection, caller, lock=True)
            for entry in sources:
                if isinstance(entry, Trusted):
                    state.learn(self._flow, entry, target.server, result, time.time())
                else:
                    state.taint(self._flow, target, time.time())
            self._save(connection, caller, state)

    def _follows(self, verdict: Verdict) -> bool:
        # Where values can become trusted, any call might be planting one.
        return bool(verdict.flow or (self._flow and self._flow.trusted))

    def _charges(self, caller: Caller, verdict: Verdict) -> list[tuple[str, Limit, Decimal]]:
        """Sorted, so that two transactions take their locks in the same order."""
        owners = {"user": caller.id, "client": caller.client_id, "everyone": ""}
        keyed = [
            (self._key("limit", limit.id, limit.per, owners[limit.per]), limit, amount)
            for limit, amount in verdict.charges
        ]
        return sorted(keyed, key=lambda charge: charge[0])

    def _flow_state(self, connection: Connection, caller: Caller, *, lock: bool) -> FlowState:
        stored = self._read(connection, self._key("flow", caller.id), lock=lock)
        return FlowState(**stored or {}).as_of(time.time())

    def _save(self, connection: Connection, caller: Caller, state: FlowState) -> None:
        expires_at = max(state.tainted_until, time.time() + (self._flow.memory if self._flow else 0))
        self._write(connection, self._key("flow", caller.id), vars(state), expires_at)

    def _key(self, *parts: str) -> str:
        return json.dumps([self.name, *parts])

    def _read(self, connection: Connection, key: str, *, lock: bool = False) -> Any:
        row = connection.execute(_CLAIM if lock else _READ, {"key": key}).first()
        if row is None or row.expires_at <= time.time():
            return None
        return self._master_key.unseal_json(row.sealed_value, key)

    def _write(self, connection: Connection, key: str, value: object, expires_at: float) -> None:
        sealed = self._master_key.seal_json(value, key)
        connection.execute(_WRITE, {"key": key, "sealed_value": sealed, "expires_at": expires_at})
