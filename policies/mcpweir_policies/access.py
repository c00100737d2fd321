"""The most that a policy lets anyone do with a tool, whoever they are and whatever they send."""

from mcpweir_policies.conditions import Activation, UndecidedError, activate
from mcpweir_policies.decisions import Effect, Target
from mcpweir_policies.engine import Policy
from mcpweir_policies.selectors import Selector


def widest_access(policy: Policy, target: Target) -> Effect:
    """A grant that may apply counts, and a restriction counts only if it must."""
    activation = activate({"server": target.server, "tool": target.name, "hints": target.hints._asdict()})
    applying = [(each.role, _applies(each, activation)) for each in policy.selectors_for(target)]
    if ("deny", True) in applying or not {("allow", True), ("allow", None)}.intersection(applying):
        return "deny"
    return "ask" if ("ask", True) in applying else "allow"


def roles_on(policy: Policy, target: Target) -> set[str]:
    """Such as `limit` or `destination`, of each entry that names the tool."""
    return {each.role for each in policy.selectors_for(target)}


def _applies(selector: Selector, activation: Activation) -> bool | None:
    """None if that depends on the caller, the arguments or the time."""
    try:
        return selector.when is None or selector.when.holds(activation)
    except UndecidedError:
        return None
