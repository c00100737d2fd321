"""Approvals that wait for a person. Each is for one exact call, and is used once."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from mcpweir_core.durations import DAY
from mcpweir_core.encoding import new_id
from mcpweir_core.storage import counters
from mcpweir_core.storage.database import tidy
from mcpweir_core.storage.schema import approvals
from mcpweir_core.storage.store import Store
from mcpweir_core.text import visible
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.urls import canonical_resource
from mcpweir_core.wire.messages import Json
from mcpweir_policies.decisions import Decision, Hints, Target

APPROVALS_PATH = "/approvals"
MAX_WAITING = 100
MAX_WAITING_BYTES = 16 * 1024 * 1024

Status = Literal["waiting", "approved", "denied"]

_FIRST_TO_LOAD = counters.Limit(1, 3650 * DAY)
_LIGHT_COLUMNS = [column for column in approvals.c if column is not approvals.c.sealed_arguments]


class TooManyWaitingError(Exception):
    pass


@dataclass(frozen=True)
class Approval:
    id: str
    status: Status
    needs: list[list[str]]  # still to approve: somebody from each list
    caller: Caller
    target: Target
    rules: list[str]
    reason: str
    decided_by: str | None
    created_at: float
    expires_at: float


class Approvals:
    def __init__(self, store: Store, could_call: Callable[[Caller, Target], bool]) -> None:
        self.store = store
        self._key = store.master_key
        self._could_call = could_call

    def request(
        self,
        connection: Connection,
        call_hash: str,
        policy_digest: str,
        caller: Caller,
        target: Target,
        arguments: Json,
        decision: Decision,
        lifetime: int,
    ) -> Approval:
        approval_id, now = new_id(), time.time()
        summary = {
            "caller": [caller.id, caller.kind, caller.name, caller.groups, caller.client_id, caller.scopes],
            "actors": caller.actors,
            "target": target,
            "rules": decision.rules,
            "reason": decision.reason,
        }
        sealed_arguments = self._key.seal_json(arguments, f"approval arguments {approval_id}")
        count, size = connection.execute(
            select(func.count(), func.coalesce(func.sum(func.length(approvals.c.sealed_arguments)), 0)).where(
                approvals.c.user_id == caller.id, approvals.c.expires_at > now
            )
        ).one()
        if count >= MAX_WAITING or size + len(sealed_arguments) > MAX_WAITING_BYTES:
            raise TooManyWaitingError
        row = connection.execute(
            insert(approvals)
            .values(
                id=approval_id,
                call_hash=call_hash,
                policy_digest=policy_digest,
                user_id=caller.id,
                client_id=caller.client_id,
                grant_id=caller.claims.get("grant_id", ""),
                resource=canonical_resource(caller.claims["aud"]),
                status="waiting",
                needs=decision.approvers,
                sealed_summary=self._key.seal_json(summary, f"approval {approval_id}"),
                sealed_arguments=sealed_arguments,
                created_at=now,
                expires_at=now + lifetime,
            )
            .returning(*_LIGHT_COLUMNS)
        ).one()
        record(self.store, "approval.requested", approval_id, caller, target, caller, "call")
        return self._approval(row)

    def live(
        self, connection: Connection, /, *, lock: bool = False, limit: int | None = None, **wanted: str
    ) -> list[Approval]:
        query = select(*_LIGHT_COLUMNS).filter_by(**wanted).where(approvals.c.expires_at > time.time())
        query = query.order_by(approvals.c.created_at).limit(limit)
        return [self._approval(row) for row in connection.execute(query.with_for_update() if lock else query)]

    def find(self, connection: Connection, approval_id: str, *, lock: bool = False) -> Approval | None:
        is_an_id = approval_id.isascii() and approval_id.isalnum()
        return next(iter(self.live(connection, lock=lock, id=approval_id)), None) if is_an_id else None

    def arguments_of(self, connection: Connection, approval: Approval) -> Any:
        sealed = connection.scalar(select(approvals.c.sealed_arguments).where(approvals.c.id == approval.id))
        return self._arguments(approval.id, sealed)

    def waiting(self, connection: Connection) -> list[tuple[Approval, Any]]:
        """Each with its arguments, oldest first."""
        query = select(approvals).filter_by(status="waiting").where(approvals.c.expires_at > time.time())
        rows = connection.execute(query.order_by(approvals.c.created_at))
        return [(self._approval(row), self._arguments(row.id, row.sealed_arguments)) for row in rows]

    def _arguments(self, approval_id: str, sealed: bytes | None) -> Any:
        return self._key.unseal_json(sealed, f"approval arguments {approval_id}") if sealed else None

    def may_decide(self, approval: Approval, person: Caller) -> bool:
        caller = approval.caller
        if approval.needs:
            return person.id != caller.id and _unmet(approval.needs, person) != approval.needs
        if caller.kind == "person":
            return person.id == caller.id
        # No agent approves itself. A person stands in who could make the call themselves.
        return self._could_call(person, approval.target)

    def decide(
        self, connection: Connection, approval: Approval, by: Caller | str, *, approve: bool
    ) -> Approval:
        """`approval` is locked. `by` is a person who may decide it, or an operator, who meets all needs."""
        unmet = [] if isinstance(by, str) else _unmet(approval.needs, by)
        status: Status = "denied" if not approve else "waiting" if unmet else "approved"
        name = by if isinstance(by, str) else by.name
        changes: dict[str, Any] = {
            "status": status,
            "needs": unmet if status == "waiting" else approval.needs,
            "decided_by": ", ".join(filter(None, [approval.decided_by if approve else None, name])),
        }
        connection.execute(update(approvals).where(approvals.c.id == approval.id).values(changes))
        event, way = (
            "approval.granted" if approve else "approval.denied",
            "command" if isinstance(by, str) else "page",
        )
        record(self.store, event, approval.id, approval.caller, approval.target, by, way)
        return replace(approval, **changes)

    def spend(self, connection: Connection, approval: Approval) -> bool:
        """True for just one caller, however many race."""
        return bool(
            connection.execute(
                delete(approvals).where(
                    approvals.c.id == approval.id,
                    approvals.c.status == approval.status,
                    approvals.c.expires_at > time.time(),
                )
            ).rowcount
        )

    def _approval(self, row: Row[Any]) -> Approval:
        summary = self._key.unseal_json(row.sealed_summary, f"approval {row.id}")
        user_id, kind, name, groups, client_id, scopes = summary["caller"]
        server, target_kind, target_name, hints = summary["target"]
        return Approval(
            row.id,
            row.status,
            row.needs,
            Caller(
                user_id,
                kind,
                name,
                tuple(groups),
                client_id,
                tuple(scopes),
                actors=tuple(summary.get("actors", ())),
            ),
            Target(server, target_kind, target_name, Hints(*hints)),
            summary["rules"],
            summary["reason"],
            row.decided_by,
            row.created_at,
            row.expires_at,
        )


def end_outdated(connection: Connection, policy_digest: str, replaced: str | None) -> None:
    """Replicas change policy one by one, and one that lags must not end the approvals of those ahead."""
    is_outdated = approvals.c.policy_digest != policy_digest
    if connection.dialect.name != "sqlite":
        try:
            counters.take(connection, f"policy:{policy_digest}", _FIRST_TO_LOAD)
        except counters.LimitReachedError:
            is_outdated = approvals.c.policy_digest == (replaced or "")
    tidy(connection, approvals, is_outdated)


def record(
    store: Store, event: str, approval_id: str, caller: Caller, target: Target, by: Caller | str, way: str
) -> None:
    store.audit.record(
        event,
        approval=approval_id,
        user=caller.id,
        name=caller.name,
        server=target.server,
        target=visible(target.label, 200),
        by=by if isinstance(by, str) else by.name,
        way=way,
    )


def _unmet(needs: list[list[str]], person: Caller) -> list[list[str]]:
    # A provider's user may have chosen their own name, which has a slash. Only their id says who they are.
    names = {
        person.id,
        *([] if "/" in person.name else [f"user:{person.name}"]),
        *(f"group:{group}" for group in person.groups),
    }
    return [need for need in needs if names.isdisjoint(_as_stored(approver) for approver in need)]


def _as_stored(approver: str) -> str:
    return approver.lower() if approver.startswith("user:") else approver
