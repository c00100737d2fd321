"""`policy explain`: what each part of a policy has to say about one call."""

from typing import NamedTuple

from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_policies.decisions import Target
from mcpweir_policies.engine import Policy, Verdict
from mcpweir_policies.selectors import Selector


class Considered(NamedTuple):
    id: str
    role: str
    outcome: str
    when: str


def explanation(policy: Policy, caller: Caller, target: Target, verdict: Verdict) -> list[Considered]:
    whole = policy.trial or policy
    return [
        Considered(selector.label, _role(selector), outcome, selector.when.source if selector.when else "")
        for selector, outcome in whole.outcomes(caller, target, verdict.readings)
    ]


def _role(selector: Selector) -> str:
    return selector.role if selector.is_enforced else f"{selector.role} (log only)"
