"""The part of a decision that the caller and the name settle, worked out once for many calls."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire.messages import Json
from mcpweir_policies.conditions import Activation, Amount, Condition, UndecidedError, activate
from mcpweir_policies.decisions import Target
from mcpweir_policies.policy_file import Limit
from mcpweir_policies.selectors import Selector
from mcpweir_policies.uri_readings import aliases, readings

MAX_NAME_LENGTH = 8192
_KNOWN_LATER = frozenset({"args", "now"})
_OF_ONE_TARGET = frozenset({"tool", "hints"})


class Step(NamedTuple):
    selector: Selector
    role: str
    open_condition: Condition | None  # None if the selector applies whatever the arguments and the time
    formula: Amount | None


class Hurdle(NamedTuple):
    """One reading of a name. It needs a grant, or must just escape denial."""

    variables: Json
    steps: tuple[Step, ...]
    needs_grant: bool
    # Few calls meet a restriction, so one evaluation of all their conditions usually leaves only the others.
    screen: str
    unscreened: tuple[Step, ...]


class Plan(NamedTuple):
    """What is left to decide once the caller and the name are known."""

    hurdles: tuple[Hurdle, ...]
    could_allow: bool
    reads_arguments: bool
    reads_clock: bool


# For one caller and server: the step, if any, that a selector gives for all its targets. By `id`.
Settled = dict[int, Step | None]


def make_plan(
    caller: Caller, target: Target, find: Callable[[Target, str], list[Selector]], settled: Settled
) -> Plan:
    hurdles, read, is_judged = [], set[str](), False
    for name, needs_grant in names_of(target):
        # An added slash selects the rules for a folder, but their conditions must not see it.
        variables = _variables(caller, target, name if needs_grant else name.rstrip("/"))
        steps = tuple(_steps(find(target, name), variables, settled))
        screened, unscreened = [], []
        for step in steps:
            selector, role, condition, formula = step
            is_judged |= selector.reads_arguments
            read.update(condition.variables if condition else (), formula.variables if formula else ())
            if condition and role != "allow":
                screened.append(f"({condition.source}\n)")
            else:
                unscreened.append(step)
        needed = {key: variables[key] for key in read - _KNOWN_LATER}
        screen = sys.intern(" || ".join(screened)) if len(screened) > 1 else ""
        hurdles.append(Hurdle(needed, steps, needs_grant, screen, tuple(unscreened)))
    could_allow = bool(hurdles) and all(map(_is_passable, hurdles))
    return Plan(tuple(hurdles), could_allow, is_judged or "args" in read, "now" in read)


def names_of(target: Target) -> list[tuple[str, bool]]:
    """Each reading of the name, and whether it needs a grant. A name that cannot be judged has none."""
    if len(target.name) > MAX_NAME_LENGTH:
        return []
    names = readings(target.name) if target.kind == "resources" else {target.name}
    if any("\0" in name for name in names):
        return []
    guesses = aliases(names) if target.kind == "resources" else set()
    return [(name, name in names) for name in sorted(names | guesses)]


def _variables(caller: Caller, target: Target, name: str) -> Json:
    return {
        "user": {"id": caller.id, "kind": caller.kind, "name": caller.name, "groups": list(caller.groups)},
        "client": {"id": caller.client_id},
        "scopes": list(caller.scopes),
        "actors": list(caller.actors),
        "server": target.server,
        "tool": name,
        "hints": target.hints._asdict(),
    }


def _steps(selectors: list[Selector], variables: Json, settled: Settled) -> Iterator[Step]:
    activation: Activation | None = None
    for selector in selectors:
        if (key := id(selector)) in settled:
            step = settled[key]
        else:
            step = _step(selector, activation := activation or activate(variables))
            if selector.when is None or _OF_ONE_TARGET.isdisjoint(selector.when.variables):
                settled[key] = step
        if step:
            yield step


def _step(selector: Selector, activation: Activation) -> Step | None:
    """CEL's `&&` and `||` need no operand that cannot change their value, so many conditions settle here."""
    when, formula = selector.when, selector.sum if isinstance(selector, Limit) else None
    if not (when and when.variables and when.variables <= _KNOWN_LATER):
        with contextlib.suppress(UndecidedError):  # it turns on `args` or `now`
            applies = when is None or when.holds(activation)
            return Step(selector, selector.role, None, formula) if applies else None
    return Step(selector, selector.role, when, formula)


def _is_passable(hurdle: Hurdle) -> bool:
    is_granted = not hurdle.needs_grant
    for _, role, condition, _ in hurdle.steps:
        if role == "deny" and condition is None:
            return False
        is_granted |= role == "allow"
    return is_granted
