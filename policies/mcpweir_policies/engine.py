"""The decision. Only `allow` grants, `deny` wins, order does not matter, and an error denies."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from mcpweir_core import strict_json
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.yaml_file import YamlFile, nearest
from mcpweir_policies.conditions import Activation, UndecidedError, activate
from mcpweir_policies.rules import KINDS, Kind, PolicyFile, Rule, glob
from mcpweir_policies.uri_readings import aliases, readings, spellings

log = logging.getLogger(__name__)

MAX_NAME_LENGTH = 8192
_CACHED_TARGETS = 4096


class Target(NamedTuple):
    server: str
    kind: Kind
    name: str  # of a tool or a prompt, or the URI of a resource


class Decision(NamedTuple):
    allowed: bool
    rule: str | None
    reason: str


_NO_RULE = Decision(False, None, "No rule allows this.")


class _Pattern(NamedTuple):
    server: re.Pattern[str]
    name: re.Pattern[str]
    rule: Rule
    fits_as_sent: bool  # if False, it is only for the other readings of a URI


class Policy:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self._patterns: dict[Kind, list[_Pattern]] = {kind: [] for kind in KINDS}
        # Denials first, so that the reason given is a denial's own.
        for rule in sorted(rules, key=lambda rule: rule.effect != "deny"):
            for kind, _, pattern in rule.patterns():
                self._patterns[kind] += _compile(rule, kind, pattern)
        self._rules_for = lru_cache(_CACHED_TARGETS)(self._match)

    @classmethod
    def load(cls, path: Path, servers: Collection[str]) -> Self:
        """`servers` are those behind the gateway. A denial that names none of them protects nothing."""
        file = YamlFile(path)
        rules = file.parse(PolicyFile).rules
        for position, rule in enumerate(rules):
            for kind, index, pattern in rule.patterns():
                server = pattern.partition("/")[0]
                if not any(map(glob(server, ignore_case=True).match, servers)):
                    problem = (
                        f"no server behind the gateway is called '{server}'. {nearest(server, list(servers))}"
                    )
                    error = file.error(("rules", position, kind, index), problem)
                    if rule.effect == "deny":
                        raise error
                    log.warning("%s", error)
        return cls(rules)

    def decide(self, caller: Caller, target: Target, arguments: Mapping[str, Any]) -> Decision:
        decision = _NO_RULE
        for reading, rules, needs_grant in self._hurdles(target):
            outcome = self._decide(caller, reading, arguments, rules)
            if not outcome.allowed and (needs_grant or outcome.rule):
                return outcome
            decision = outcome if needs_grant else decision
        return decision

    def may_read(self, caller: Caller, server: str, uri: str) -> bool:
        return self.decide(caller, Target(server, "resources", uri), {}).allowed

    def could_allow(self, caller: Caller, target: Target) -> bool:
        """Whether some arguments, at some time, might be allowed. Lists show only such targets."""
        return all(
            _likeliest_effect(caller, reading, rules) in (("allow",) if needs_grant else ("allow", None))
            for reading, rules, needs_grant in self._hurdles(target)
        )

    def reads_arguments(self, target: Target) -> bool:
        return any(rule.when and rule.when.reads_arguments for rule in self._rules_for(target, True))

    def _hurdles(self, target: Target) -> list[tuple[Target, tuple[Rule, ...], bool]]:
        """Each reading of the target, its rules, and whether it needs a grant or must just escape denial."""
        names, guesses = {target.name}, set[str]()
        if target.kind == "resources" and len(target.name) <= MAX_NAME_LENGTH:
            names = readings(target.name)
            guesses = aliases(names)
        if len(target.name) > MAX_NAME_LENGTH or any("\0" in name for name in names):
            return [(target, (), True)]
        hurdles = []
        for name in sorted(names | guesses):
            rules = self._rules_for(target._replace(name=name), name == target.name)
            # An added slash selects the rules for a folder, but their conditions must not see it.
            hurdles.append(
                (target._replace(name=name if name in names else name.rstrip("/")), rules, name in names)
            )
        return hurdles

    def _decide(
        self, caller: Caller, target: Target, arguments: Mapping[str, Any], rules: tuple[Rule, ...]
    ) -> Decision:
        activation: Activation | None = None
        granted = _NO_RULE
        for rule in rules:
            try:
                if rule.when is not None:
                    activation = activation or _activation(caller, target, arguments, rules)
                    if not rule.when.holds(activation):
                        continue
            except UndecidedError:
                reason = (
                    "A rule could not be evaluated for this call. An argument may be missing or malformed."
                )
                return Decision(False, rule.id, reason)
            if rule.effect == "deny":
                return Decision(False, rule.id, rule.reason or "A rule forbids this.")
            if not granted.allowed:
                granted = Decision(True, rule.id, rule.reason or "")
        return granted

    def _match(self, target: Target, as_sent: bool) -> tuple[Rule, ...]:
        matched = {
            rule.id: rule
            for server, name, rule, fits_as_sent in self._patterns[target.kind]
            if (fits_as_sent or not as_sent) and server.match(target.server) and name.match(target.name)
        }
        return tuple(matched.values())


def _compile(rule: Rule, kind: Kind, pattern: str) -> list[_Pattern]:
    """A denial covers every case and spelling of a name. A grant covers the name as it is written."""
    server, _, name = pattern.partition("/")
    denies = rule.effect == "deny"
    forms = (spellings if denies else readings)(name) if kind == "resources" else {name}
    return [
        _Pattern(glob(server, ignore_case=True), glob(form, ignore_case=denies), rule, denies or form == name)
        for form in forms
    ]


def _likeliest_effect(caller: Caller, target: Target, rules: Iterable[Rule]) -> str | None:
    """`deny` if that is certain, or else `allow` if that is possible."""
    activation: Activation | None = None
    for rule in rules:
        if rule.when is None:
            return rule.effect
        activation = activation or activate(_variables(caller, target))
        try:
            if rule.when.holds(activation):
                return rule.effect
        except UndecidedError:  # it turns on `args` or `now`
            if rule.effect == "allow":
                return rule.effect
    return None


def _variables(caller: Caller, target: Target) -> dict[str, Any]:
    return {
        "user": {"id": caller.id, "kind": caller.kind, "name": caller.name, "groups": list(caller.groups)},
        "client": {"id": caller.client_id},
        "scopes": list(caller.scopes),
        "server": target.server,
        "tool": target.name,
    }


def _activation(
    caller: Caller, target: Target, arguments: Mapping[str, Any], rules: Iterable[Rule]
) -> Activation:
    variables = _variables(caller, target)
    conditions = [rule.when for rule in rules if rule.when]
    if any(condition.reads_arguments for condition in conditions):
        if not _is_safe_for_cel(arguments):
            raise UndecidedError
        variables["args"] = arguments
    if any(condition.reads_clock for condition in conditions):
        variables["now"] = datetime.now(UTC)
    return activate(variables)


def _is_safe_for_cel(arguments: Mapping[str, Any]) -> bool:
    """CEL cuts a string at NUL, so a rule would judge less than the server gets."""
    try:
        return b"\\u0000" not in strict_json.dumps(arguments).replace(b"\\\\", b"")
    except ValueError:  # a lone surrogate
        return False
