"""The decision. Only `allow` grants, `deny` wins, order does not matter, and an error denies.

This part needs no stored state. What limits and data flow add to it is in `ledger`.
"""

import itertools
import logging
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from mcpweir_core import strict_json
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire.messages import Json
from mcpweir_core.yaml_file import YamlFile, nearest
from mcpweir_policies.argument_reading import InvalidArgumentsError
from mcpweir_policies.conditions import Activation, Amount, Condition, UndecidedError, activate
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.patterns import PatternIndex, glob
from mcpweir_policies.policy_file import Limit, PolicyFile, Rule, Selector
from mcpweir_policies.tool_schema import ToolSchema
from mcpweir_policies.uri_readings import aliases, readings

log = logging.getLogger(__name__)

MAX_NAME_LENGTH = 8192
INVALID_ARGUMENTS = "Invalid arguments: "
_CACHED_PLANS = 20_000
_CACHED_NAME_LENGTH = 256
_KNOWN_LATER = frozenset({"args", "now"})
_ONE_CALL = Decimal(1)
_NO_RULE = Decision("deny", (), "No rule allows this.")
_UNDECIDED = "A rule could not be evaluated for this call. An argument may be missing or malformed."


class Verdict(NamedTuple):
    decision: Decision
    readings: list[Json]  # each way in which the server might understand the arguments
    charges: tuple[tuple[Limit, Decimal], ...] = ()
    flow: tuple[Selector, ...] = ()

    @property
    def stateful(self) -> set[int]:
        """Identifies the limits and the entries of data flow that apply."""
        return {id(limit) for limit, _ in self.charges} | set(map(id, self.flow))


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


class Plan(NamedTuple):
    """What is left to decide once the caller and the name are known."""

    hurdles: tuple[Hurdle, ...]
    could_allow: bool
    reads_arguments: bool
    reads_clock: bool


class _RefusalError(Exception):
    def __init__(self, decision: Decision) -> None:
        self.decision = decision


class Policy:
    def __init__(self, file: PolicyFile, digest: str = "", *, enforces_all: bool = False) -> None:
        self.file = file
        self.digest = digest
        self._index: PatternIndex[Selector] = PatternIndex()
        for _, selector in file.selectors():
            if selector.is_enforced or enforces_all:
                self._index.add(selector, selector.patterns(), is_broad=selector.restricts)
        self._cached_find = lru_cache(_CACHED_PLANS)(self._index.find)
        self._cached_plan = lru_cache(_CACHED_PLANS)(self._new_plan)

    @classmethod
    def load(cls, path: Path, servers: Collection[str] | None = None) -> Self:
        """`servers` are those behind the gateway. A restriction that names none of them protects nothing."""
        source = YamlFile(path)
        file = source.parse(PolicyFile)
        for location, selector in file.selectors() if servers is not None else ():
            for key, index, pattern in selector.named():
                if problem := unknown_server(pattern, servers or ()):
                    error = source.error((*location, key, index), problem)
                    if selector.restricts or key == "written_by":
                        raise error
                    log.warning("%s", error)
        return cls(file, source.digest)

    @cached_property
    def trial(self) -> "Policy | None":
        """The policy as it would be if what only logs were enforced."""
        if all(selector.is_enforced for _, selector in self.file.selectors()):
            return None
        return Policy(self.file, self.digest, enforces_all=True)

    def judge(
        self, caller: Caller, target: Target, arguments: Json, schema: ToolSchema | None = None
    ) -> Verdict:
        plan, readings = self.plan(caller, target), [arguments]
        try:
            if schema and plan.could_allow:
                schema.validate(arguments)
                readings = schema.readings(arguments) if plan.reads_arguments else readings
            return _verdict(caller, plan, readings)
        except InvalidArgumentsError as error:
            return Verdict(Decision("deny", (), f"{INVALID_ARGUMENTS}{error}"), readings)
        except _RefusalError as refusal:
            return Verdict(refusal.decision, readings)

    def may_read(self, caller: Caller, server: str, uri: str) -> bool:
        """With no further question."""
        return self.judge(caller, Target(server, "resources", uri), {}).decision.allowed

    def could_allow(self, caller: Caller, target: Target) -> bool:
        """Whether some arguments, at some time, might be allowed. Lists show only such targets."""
        return self.plan(caller, target).could_allow

    def lacking_scopes(self, caller: Caller, target: Target) -> Decision | None:
        """The denial that any use of the target would get for its scopes."""
        steps = (step for hurdle in self.plan(caller, target).hurdles for step in hurdle.steps)
        rules = [
            step.selector for step in steps if isinstance(step.selector, Rule) and not step.open_condition
        ]
        decision = _narrowed(_NO_RULE, rules, caller)
        return decision if decision.missing_scopes else None

    def outcomes(self, caller: Caller, target: Target, readings: list[Json]) -> list[tuple[Selector, str]]:
        """Each selector whose patterns fit, and whether it applies. `judge` stops at the first denial."""
        plan = self.plan(caller, target)
        fitting = {id(each): each for name, _ in _names(target) for each in self._find(target, name)}
        outcomes = dict.fromkeys(fitting, "does not apply")
        for hurdle in plan.hurdles:
            for step, arguments in itertools.product(hurdle.steps, readings):
                try:
                    if any(_applying(plan, hurdle._replace(steps=(step,)), arguments)):
                        outcomes[id(step.selector)] = "applies"
                except _RefusalError:
                    outcomes[id(step.selector)] = "cannot be evaluated"
        return [(fitting[key], outcome) for key, outcome in outcomes.items()]

    def plan(self, caller: Caller, target: Target) -> Plan:
        is_short = len(target.name) <= _CACHED_NAME_LENGTH
        return self._cached_plan(caller, target) if is_short else self._new_plan(caller, target)

    def _new_plan(self, caller: Caller, target: Target) -> Plan:
        hurdles, read, is_judged = [], set[str](), False
        for name, needs_grant in _names(target):
            # An added slash selects the rules for a folder, but their conditions must not see it.
            variables = _variables(caller, target, name if needs_grant else name.rstrip("/"))
            steps = tuple(_steps(self._find(target, name), variables))
            for step in steps:
                is_judged |= step.selector.reads_arguments
                for expression in (step.open_condition, step.formula):
                    read.update(expression.variables if expression else ())
            hurdles.append(Hurdle({key: variables[key] for key in read - _KNOWN_LATER}, steps, needs_grant))
        could_allow = bool(hurdles) and all(map(_is_passable, hurdles))
        return Plan(tuple(hurdles), could_allow, is_judged or "args" in read, "now" in read)

    def _find(self, target: Target, name: str) -> list[Selector]:
        find = self._cached_find if len(name) <= _CACHED_NAME_LENGTH else self._index.find
        return find(target.server, target.kind, name, as_sent=name == target.name)


def unknown_server(pattern: str, servers: Collection[str]) -> str | None:
    server = pattern.partition("/")[0]
    if any(map(glob(server, ignore_case=True).match, servers)):
        return None
    return f"no server behind the gateway is called '{server}'. {nearest(server, list(servers))}"


def _names(target: Target) -> list[tuple[str, bool]]:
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
        "server": target.server,
        "tool": name,
        "hints": target.hints._asdict(),
    }


def _steps(selectors: list[Selector], variables: Json) -> Iterator[Step]:
    """CEL's `&&` and `||` need no operand that cannot change their value, so many conditions settle here."""
    activation: Activation | None = None
    for selector in selectors:
        when, role = selector.when, selector.role
        formula = selector.sum if isinstance(selector, Limit) else None
        try:
            if when and when.variables and when.variables <= _KNOWN_LATER:
                yield Step(selector, role, when, formula)
            elif when is None or when.holds(activation := activation or activate(variables)):
                yield Step(selector, role, None, formula)
        except UndecidedError:  # it turns on `args` or `now`
            yield Step(selector, role, when, formula)


def _is_passable(hurdle: Hurdle) -> bool:
    is_granted = not hurdle.needs_grant
    for _, role, condition, _ in hurdle.steps:
        if role == "deny" and condition is None:
            return False
        is_granted |= role == "allow"
    return is_granted


def _verdict(caller: Caller, plan: Plan, readings: list[Json]) -> Verdict:
    narrowing: dict[int, tuple[Selector, Decimal]] = {}
    granted = None
    for arguments in readings:
        for hurdle in plan.hurdles:
            grant = None
            for (selector, role, _, _), amount in _applying(plan, hurdle, arguments):
                if role == "deny":
                    raise _RefusalError(selector.decision)
                if role == "allow":
                    grant = grant or selector.decision
                elif id(selector) not in narrowing or amount > narrowing[id(selector)][1]:
                    narrowing[id(selector)] = selector, amount
            if hurdle.needs_grant and grant is None:
                raise _RefusalError(_NO_RULE)
            granted = granted or grant
    if granted is None or not narrowing:
        return Verdict(granted or _NO_RULE, readings)
    rules = [each for each, _ in narrowing.values() if isinstance(each, Rule)]
    charges = tuple((each, amount) for each, amount in narrowing.values() if isinstance(each, Limit))
    flow = tuple(each for each, _ in narrowing.values() if not isinstance(each, Rule | Limit))
    return Verdict(_narrowed(granted, rules, caller), readings, charges, flow)


def _applying(plan: Plan, hurdle: Hurdle, arguments: Json) -> Iterator[tuple[Step, Decimal]]:
    activation: Activation | None = None
    for step in hurdle.steps:
        selector, _, condition, formula = step
        try:
            if activation is None and (condition or formula):
                activation = _activation(plan, hurdle, arguments)
            if condition is None or condition.holds(activation):
                yield step, formula.of(activation) if formula else _ONE_CALL
        except UndecidedError:
            raise _RefusalError(Decision("deny", (selector.label,), _UNDECIDED)) from None


def _narrowed(decision: Decision, rules: list[Rule], caller: Caller) -> Decision:
    lacking = [(rule, scope) for rule in rules for scope in rule.scopes or () if scope not in caller.scopes]
    if lacking:
        missing = tuple(dict.fromkeys(scope for _, scope in lacking))
        reason = f"The token lacks the scope {' and '.join(missing)}."
        return Decision("deny", (lacking[0][0].id,), reason, missing_scopes=missing)
    for rule in rules:
        if rule.effect == "ask":
            decision = decision.asking(rule.id, rule.reason or "A rule requires approval.", rule.approvers)
    return decision


def _activation(plan: Plan, hurdle: Hurdle, arguments: Json) -> Activation:
    variables = dict(hurdle.variables)
    if plan.reads_arguments:
        if not _is_safe_for_cel(arguments):
            raise UndecidedError
        variables["args"] = arguments
    if plan.reads_clock:
        variables["now"] = datetime.now(UTC)
    return activate(variables)


def _is_safe_for_cel(arguments: Mapping[str, Any]) -> bool:
    """CEL cuts a string at NUL, so a rule would judge less than the server gets."""
    try:
        text = strict_json.dumps(arguments)
        return b"\\" not in text or b"\\u0000" not in text.replace(b"\\\\", b"")
    except ValueError:  # a lone surrogate
        return False
