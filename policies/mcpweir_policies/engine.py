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
from mcpweir_core.wire.messages import Json, member
from mcpweir_core.yaml_file import YamlFile, nearest
from mcpweir_policies.argument_reading import InvalidArgumentsError
from mcpweir_policies.conditions import Activation, UndecidedError, activate, is_false
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.patterns import PatternIndex, glob
from mcpweir_policies.plans import Hurdle, Plan, Settled, Step, make_plan, names_of
from mcpweir_policies.policy_file import Limit, PolicyFile, Rule
from mcpweir_policies.private.section import PrivateEntry
from mcpweir_policies.selectors import Selector
from mcpweir_policies.shields.section import Input, Shield, Shields
from mcpweir_policies.tool_schema import ToolSchema

log = logging.getLogger(__name__)

INVALID_ARGUMENTS = "Invalid arguments: "
_CACHED_PLANS = 20_000
_CACHED_NAME_LENGTH = 256
_SETTLED_CALLERS = 64
_ONE_CALL = Decimal(1)
_NO_RULE = Decision("deny", (), "No rule allows this.")
_UNDECIDED = "A rule could not be evaluated for this call. An argument may be missing or malformed."


class Verdict(NamedTuple):
    decision: Decision
    readings: list[Json]  # each way in which the server might understand the arguments
    charges: tuple[tuple[Limit, Decimal], ...] = ()
    flow: tuple[Selector, ...] = ()
    shields: tuple[Shield, ...] = ()
    section: Shields | None = None  # that they belong to
    is_private: bool = False  # the readings hold real values, which no reason may quote

    @property
    def stateful(self) -> set[int]:
        """Identifies the limits, the entries of data flow and the shields that apply."""
        return {id(limit) for limit, _ in self.charges} | set(map(id, (*self.flow, *self.shields)))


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
        # A list plans for every tool in a row, and each would evaluate the server-wide rules again.
        self._settled = lru_cache(_SETTLED_CALLERS)(lambda _caller, _server: Settled())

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
            return _verdict(caller, plan, arguments, readings, self.file.shields)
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
        fitting = {id(each): each for name, _ in names_of(target) for each in self._find(target, name)}
        outcomes = dict.fromkeys(fitting, "does not apply")
        for hurdle in plan.hurdles:
            for step, arguments in itertools.product(hurdle.steps, readings):
                try:
                    if any(_applying(plan, hurdle._replace(steps=(step,), screen=""), arguments)):
                        outcomes[id(step.selector)] = "applies"
                except _RefusalError:
                    outcomes[id(step.selector)] = "cannot be evaluated"
        return [(fitting[key], outcome) for key, outcome in outcomes.items()]

    def as_shown(self, caller: Caller, target: Target, listed: Json) -> Json:
        """A tool's definition, with the demands that every call of this caller must meet as well."""
        steps = [step for hurdle in self.plan(caller, target).hurdles for step in hurdle.steps]
        for number, (selector, _, open_condition, _) in enumerate(steps if target.kind == "tools" else ()):
            if isinstance(selector, Input) and open_condition is None:
                schema = selector.extra.added_to(member(listed, "inputSchema"), f"mcpweir-{number}")
                listed = listed | {"inputSchema": schema}
        return listed

    def selectors_for(self, target: Target) -> list[Selector]:
        """Those whose patterns fit, whatever their conditions."""
        return self._find(target, target.name)

    def plan(self, caller: Caller, target: Target) -> Plan:
        is_short = len(target.name) <= _CACHED_NAME_LENGTH
        return self._cached_plan(caller, target) if is_short else self._new_plan(caller, target)

    def _new_plan(self, caller: Caller, target: Target) -> Plan:
        return make_plan(caller, target, self._find, self._settled(caller, target.server))

    def _find(self, target: Target, name: str) -> list[Selector]:
        find = self._cached_find if len(name) <= _CACHED_NAME_LENGTH else self._index.find
        return find(target.server, target.kind, name, as_sent=name == target.name)


def unknown_server(pattern: str, servers: Collection[str]) -> str | None:
    server = pattern.partition("/")[0]
    if any(map(glob(server, ignore_case=True).match, servers)):
        return None
    return f"no server behind the gateway is called '{server}'. {nearest(server, list(servers))}"


def _verdict(
    caller: Caller, plan: Plan, sent: Json, readings: list[Json], section: Shields | None
) -> Verdict:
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
    others = [each for each, _ in narrowing.values() if not isinstance(each, Rule | Limit)]
    for demands in (each for each in others if isinstance(each, Input)):
        _check_input(demands, sent, readings)
    flow = tuple(each for each in others if not isinstance(each, Input | Shield | PrivateEntry))
    shields = tuple(each for each in others if isinstance(each, Shield))
    return Verdict(_narrowed(granted, rules, caller), readings, charges, flow, shields, section)


def _check_input(demands: Input, sent: Json, readings: list[Json]) -> None:
    try:
        demands.extra.check(sent, readings)
    except InvalidArgumentsError as error:
        reason = f"{INVALID_ARGUMENTS}{error}. {demands.reason or ''}".rstrip()
        raise _RefusalError(Decision("deny", (demands.id,), reason)) from None


def _applying(plan: Plan, hurdle: Hurdle, arguments: Json) -> Iterator[tuple[Step, Decimal]]:
    activation: Activation | None = None
    steps = hurdle.steps
    if hurdle.screen:
        try:
            if is_false(hurdle.screen, activation := _activation(plan, hurdle, arguments)):
                steps = hurdle.unscreened
        except UndecidedError:
            activation = None  # the steps find out which rule it is for
    for step in steps:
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
