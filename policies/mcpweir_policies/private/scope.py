"""Which entries of `private:` apply, and what a call with real values may be told."""

from functools import lru_cache
from typing import NamedTuple

from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire.messages import Json
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.engine import INVALID_ARGUMENTS, Policy, Verdict
from mcpweir_policies.patterns import glob
from mcpweir_policies.private.restoring import PlaceholderError, Restoration
from mcpweir_policies.private.section import Hide, PrivateEntry, Restore
from mcpweir_policies.private.table import Table
from mcpweir_policies.private.values import Value
from mcpweir_policies.tool_schema import ToolSchema


def entries_for(policy: Policy, caller: Caller, target: Target) -> list[PrivateEntry]:
    """A condition that fails hides, and restores nothing."""
    return [
        step.selector
        for hurdle in policy.plan(caller, target).hurdles
        for step in hurdle.steps
        if isinstance(step.selector, Hide) or (isinstance(step.selector, Restore) and not step.open_condition)
    ]


@lru_cache(1024)
def entries_of_server(policy: Policy, caller: Caller, server: str) -> list[PrivateEntry]:
    """No condition here reads a name, so each pattern can stand for all that it fits."""
    section = policy.file.private
    targets = {
        Target(server, kind, pattern.partition("/")[2])
        for _, entry in (section.selectors() if section else ())
        for kind, _, pattern in entry.patterns()
        if glob(pattern.partition("/")[0], ignore_case=True).match(server)
    }
    return list(
        {id(each): each for target in targets for each in entries_for(policy, caller, target)}.values()
    )


class Restored(NamedTuple):
    """A call whose arguments held placeholders."""

    policy: Policy  # its result is searched by this one, even if another is in force by then
    sent: Json
    arguments: Json
    values: frozenset[Value] = frozenset()
    may_be_keys: bool = False
    problem: str = ""

    def judged(self, verdict: Verdict) -> Verdict:
        """The verdict on the real values, with reasons that quote none of them, not even in part."""
        decision = verdict.decision
        if self.problem:
            return Verdict(Decision("deny", ("private.restore",), self.problem), verdict.readings)
        if self.may_be_keys and decision.reason.startswith(INVALID_ARGUMENTS):
            decision = decision._replace(
                reason=f"{INVALID_ARGUMENTS}they do not match the tool's input schema"
            )
        return verdict._replace(decision=decision, is_private=True)


def restored(
    policy: Policy, entries: list[PrivateEntry], table: Table, schema: ToolSchema | None, sent: Json
) -> Restored | None:
    restoring = [each for each in entries if isinstance(each, Restore)]
    if not (policy.file.private and restoring):
        return None
    restoration = Restoration(policy.file.private, restoring, table, schema)
    try:
        arguments = restoration.of(sent)
    except PlaceholderError as error:
        return Restored(policy, sent, sent, problem=str(error))
    values = frozenset(restoration.values)
    return Restored(policy, sent, arguments, values, restoration.may_be_keys) if values else None
