"""The engine without a gateway. Its limits, data flow, handles and placeholders are kept in memory."""

import json
import logging
import secrets
import threading
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sqlalchemy import StaticPool, create_engine, delete

from mcpweir_core import strict_json
from mcpweir_core.storage import schema
from mcpweir_core.storage.master_key import MasterKey
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire.messages import Json, member, named_entries
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.definitions import Definition
from mcpweir_policies.engine import INVALID_ARGUMENTS, Policy, Verdict
from mcpweir_policies.ledger import Ledger
from mcpweir_policies.patterns import Kind
from mcpweir_policies.private.hiding import Search
from mcpweir_policies.private.scope import Restored, entries_for, entries_of_server, restored
from mcpweir_policies.private.table import Table
from mcpweir_policies.private.values import UninspectableError
from mcpweir_policies.shields import results
from mcpweir_policies.shields.handles import HandleUse, ShieldError
from mcpweir_policies.shields.owners import Owners

log = logging.getLogger(__name__)

Tools = Mapping[str, Iterable[Json]]

ANY_SERVER = "*"

_MEMORY = [schema.ledger, schema.handles, schema.placeholders, schema.placeholder_numbers]


class PolicyEngine:
    NO_SUCH_TOOL = "The server has no such tool."

    def __init__(self, policy: Policy, tools: Tools | None = None) -> None:
        self.policy = policy
        self._tools = {
            server.lower(): {
                each["name"]: Definition(each) for each in reversed(named_entries(list(listed), "name"))
            }
            for server, listed in (tools or {}).items()
        }
        self._key = MasterKey(secrets.token_urlsafe(32), "memory")
        self._ledger = Ledger(policy, self._key)
        self._placeholders: dict[str, Table] = {}
        self._database = create_engine(
            "sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False}
        )
        self._lock = threading.Lock()
        schema.metadata.create_all(self._database, _MEMORY)

    @classmethod
    def load(cls, path: str | PathLike[str], tools: Tools | None = None) -> Self:
        """`tools` maps a server to its tool definitions, which count as pinned."""
        policy = Policy.load(Path(path))
        for shield in policy.file.shields.one_at_a_time if policy.file.shields else ():
            log.warning("%s: the engine runs no calls, so only the gateway enforces %r.", path, shield.id)
        return cls(policy, tools)

    def decide(
        self,
        caller: Caller,
        server: str,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        kind: Kind = "tools",
        approved: bool = False,
    ) -> Decision:
        """An allowed call counts as made. Pass `approved` once a person has agreed to one that asks."""
        target, verdict = self.judge(caller, Target(server, kind, name), arguments)
        decision = verdict.decision
        if verdict.shields and decision.effect != "deny":
            try:
                with self._lock, self._database.connect() as connection:  # and so undone
                    self._handles(caller, target, verdict).begin(connection)
            except ShieldError as error:
                return error.decision
        if self._ledger.is_concerned(verdict):
            with self._lock, self._database.begin() as connection:
                decision, needs_commit = self._ledger.assess(connection, caller, target, verdict)
                if needs_commit and (decision.allowed or (approved and decision.effect == "ask")):
                    self._ledger.commit(connection, caller, target, verdict, force=True)
        return decision._replace(effect="allow") if approved and decision.effect == "ask" else decision

    def observe(
        self, caller: Caller, server: str, name: str, arguments: Mapping[str, Any] | None, result: Any
    ) -> None:
        """Give the structured result of an allowed call, so that its trusted fields and handles count."""
        target, verdict = self.judge(caller, Target(server, "tools", name), arguments)
        if sources := self._ledger.sources(verdict):
            with self._lock, self._database.begin() as connection:
                self._ledger.observe(connection, caller, target, sources, result)
        if verdict.shields:
            text = [{"type": "text", "text": result}]
            whole = {"content": text} if isinstance(result, str) else {"structuredContent": result}
            self.screen(caller, server, name, arguments, whole)

    def screen(
        self,
        caller: Caller,
        server: str,
        name: str,
        arguments: Mapping[str, Any] | None,
        result: Json,
        *,
        kind: Kind = "tools",
    ) -> Json:
        """Give the whole MCP result of an allowed call. Returns it as the caller may see it."""
        target, verdict, filled = self._judge(caller, Target(server, kind, name), arguments)
        if verdict.decision.effect == "deny":
            return results.refusal(verdict.decision.reason)
        try:
            shielded = self._shielded(self._handles(caller, target, verdict), result)
            return self._hidden(caller, target, filled, shielded)
        except ShieldError as error:
            return results.refusal(str(error))
        except UninspectableError as error:
            return results.refusal(f"The result was withheld, since {error}.")

    def restore(self, caller: Caller, server: str, name: str, arguments: Mapping[str, Any] | None) -> Json:
        """The arguments of an allowed call as its tool should get them, with real values for placeholders."""
        _, verdict, filled = self._judge(caller, Target(server, "tools", name), arguments)
        if verdict.decision.effect == "deny":
            raise ValueError(verdict.decision.reason)
        return filled.arguments if filled else dict(arguments or {})

    def adopt(self, caller: Caller, server: str, kind: str, handles: Iterable[str | int]) -> None:
        """Make the caller the owner of handles that exist already. `kind` is the id of their shield."""
        with self._lock, self._database.begin() as connection:
            adopted = {(kind, str(each)) for each in handles}
            self._owners(caller, server).adopt(connection, adopted, (), takes_over=True)

    def reset(self) -> None:
        with self._lock, self._database.begin() as connection:
            for table in _MEMORY:
                connection.execute(delete(table))
            self._placeholders.clear()

    def judge(
        self, caller: Caller, target: Target, arguments: Mapping[str, Any] | None
    ) -> tuple[Target, Verdict]:
        """The part of a decision that needs no limits or data flow, and the target with its hints."""
        return self._judge(caller, target, arguments)[:2]

    def _judge(
        self, caller: Caller, target: Target, arguments: Mapping[str, Any] | None
    ) -> tuple[Target, Verdict, Restored | None]:
        try:
            parsed = strict_json.loads(
                strict_json.dumps(arguments if isinstance(arguments, dict) else dict(arguments or {}))
            )
        except ValueError:
            return (
                target,
                Verdict(Decision("deny", (), f"{INVALID_ARGUMENTS}they are not strict JSON."), [{}]),
                None,
            )
        listed = self._listed(target.server)
        declared = filled = None
        if listed is not None and target.kind == "tools":
            if target.name not in listed:
                return target, Verdict(Decision("deny", (), self.NO_SUCH_TOOL), [parsed]), None
            target = Target(target.server, "tools", target.name, listed[target.name].pinned_hints)
            declared = listed[target.name].schema
        if self.policy.file.private and (entries := entries_for(self.policy, caller, target)):
            filled = restored(self.policy, entries, self._table_of(caller), declared, parsed)
        verdict = self.policy.judge(caller, target, filled.arguments if filled else parsed, declared)
        return target, filled.judged(verdict) if filled else verdict, filled

    def _listed(self, server: str) -> Mapping[str, Definition] | None:
        return self._tools.get(server.lower(), self._tools.get(ANY_SERVER))

    def _shielded(self, use: HandleUse, result: Json) -> Json:
        if not (use.changes_owners or use.lists):
            return result
        with self._lock, self._database.begin() as connection:
            try:
                if not (problem := use.settle(connection, use.begin(connection), result)):
                    return use.screen(connection, result) if use.lists else result
            except ShieldError as error:
                problem = error
        raise problem  # after the commit, since what the call has settled stands

    def _hidden(self, caller: Caller, target: Target, filled: Restored | None, result: Json) -> Json:
        if (section := self.policy.file.private) is None:
            return result
        table, entries = self._table_of(caller), entries_for(self.policy, caller, target)
        known = table.lexicon if entries_of_server(self.policy, caller, target.server) else None
        listed = self._listed(target.server) or {}
        tools = [listed[target.name]] if target.name in listed else []
        search = Search(section, entries, known, filled.values if filled else (), tools)
        findings = search.run({"result": result})
        names = table.lasting_names(findings.values, section.expires_after)
        if len(names) < len(findings.values):
            with self._lock, self._database.begin() as connection:
                names = table.name(connection, findings.values, section.expires_after)
        return member(findings.rewritten(names), "result")

    def _table_of(self, caller: Caller) -> Table:
        with self._lock, self._database.connect() as connection:
            table = self._placeholders.setdefault(caller.id, Table(caller.id, self._key))
            table.follow(connection)
        return table

    def _handles(self, caller: Caller, target: Target, verdict: Verdict) -> HandleUse:
        return HandleUse(self._owners(caller, target.server), target, verdict.shields, verdict.readings)

    def _owners(self, caller: Caller, server: str) -> Owners:
        shields = self.policy.file.shields
        return Owners(lambda *parts: json.dumps(parts), shields.kinds if shields else {}, server, caller, "")
