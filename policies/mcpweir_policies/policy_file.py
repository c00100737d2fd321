"""The format of policy.yaml."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mcpweir_core.durations import HOUR, Seconds
from mcpweir_core.tokens.resource_guard import SCOPE_NAME
from mcpweir_core.yaml_file import Location, MisplacedError, Section, nearest
from mcpweir_policies.conditions import AS_CEL, Amount, source_of
from mcpweir_policies.decisions import Decision
from mcpweir_policies.patterns import NamePattern
from mcpweir_policies.private.section import Private
from mcpweir_policies.requirements import AuditSection
from mcpweir_policies.selectors import ANY_CASE, Entry, Paths, Selector, matching
from mcpweir_policies.shields.section import Shields

_APPROVER = matching(
    r"(group:|user:(?!.*/))\S(.*\S)?",
    "must be group:NAME or user:NAME. A user of an identity provider is named by their id or a group",
)
_SCOPE = matching(SCOPE_NAME.pattern, "a scope is one word of printable ASCII")
_DOMAIN = matching(r"(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*", "must be example.com or *.example.com")

Approvers = Annotated[list[Annotated[str, _APPROVER]], Field(min_length=1)]
Scopes = Annotated[list[Annotated[str, _SCOPE]], Field(min_length=1)]
Domains = Annotated[list[Annotated[str, _DOMAIN]], Field(min_length=1)]


class Asking(Entry):
    approvers: Approvers | None = None


class Rule(Asking):
    effect: Annotated[Literal["allow", "ask", "deny", "require"], ANY_CASE]
    scopes: Scopes | None = None

    @cached_property
    def role(self) -> str:
        return self.effect

    @property
    def restricts(self) -> bool:
        return self.effect != "allow"

    @cached_property
    def decision(self) -> Decision:
        if self.restricts:
            return Decision("deny", (self.id,), self.reason or "A rule forbids this.")
        return Decision("allow", (self.id,), self.reason or "")

    @model_validator(mode="after")
    def _keys_fit_the_effect(self) -> Self:
        for key, effect in (("approvers", "ask"), ("scopes", "require")):
            if getattr(self, key) and self.effect != effect:
                raise MisplacedError((key,), f"belongs in a rule of its own, with `effect: {effect}`")
        if self.effect == "require" and not self.scopes:
            raise ValueError("`effect: require` needs `scopes:`")
        return self


class Limit(Entry):
    max: Annotated[Decimal, Field(ge=0, allow_inf_nan=False)]
    sum: Annotated[Amount, BeforeValidator(lambda value: Amount(source_of(value))), AS_CEL] | None = None
    window: Annotated[Seconds, Field(gt=0)]
    per: Annotated[Literal["user", "client", "everyone"], ANY_CASE] = "user"

    @property
    def reads_arguments(self) -> bool:
        return self.sum is not None


class Untrusted(Selector):
    """Its results hold text that outsiders wrote."""


class Trusted(Selector):
    """Fields of its results that no outsider can write."""

    fields: Paths
    kind: str = ""
    written_by: list[NamePattern] | None = None

    @property
    def restricts(self) -> bool:
        return False

    def named(self) -> Iterator[tuple[str, int, str]]:
        yield from self.patterns()
        yield from (("written_by", index, each) for index, each in enumerate(self.written_by or ()))

    @model_validator(mode="after")
    def _is_for_tools(self) -> Self:
        if self.resources or self.prompts:
            raise ValueError("only the results of `tools:` can be trusted")
        return self


class Sensitive(Asking):
    """Needs approval after an untrusted read, whatever its arguments."""


class Destination(Asking):
    """Needs approval after an untrusted read, if it goes somewhere unknown."""

    arguments: Paths | None = None
    links_in: Paths | None = None
    kind: str = ""
    allow: list[str] = Field(default_factory=list)
    allow_hosts: Domains | None = None
    allow_email_domains: Domains | None = None

    @property
    def reads_arguments(self) -> bool:
        return True

    @model_validator(mode="after")
    def _names_arguments(self) -> Self:
        if not (self.arguments or self.links_in):
            raise ValueError("needs `arguments:` or `links_in:`. To ask for any call, use `sensitive:`")
        if self.resources:
            raise MisplacedError(
                ("resources",), "have no arguments. Use `sensitive:`, with a `when` on `tool`"
            )
        if any("*" in value for value in self.allow):
            raise MisplacedError(("allow",), "holds whole values. Use allow_hosts or allow_email_domains")
        return self


class Flow(Section):
    memory: Annotated[Seconds, Field(gt=0)] = 8 * HOUR
    untrusted: Annotated[list[Untrusted], Field(min_length=1)]
    trusted: list[Trusted] = Field(default_factory=list)
    destinations: list[Destination] = Field(default_factory=list)
    sensitive: list[Sensitive] = Field(default_factory=list)

    @model_validator(mode="after")
    def _kinds_are_used(self) -> Self:
        kinds = sorted({destination.kind for destination in self.destinations})
        for index, trusted in enumerate(self.trusted):
            if trusted.kind not in kinds:
                hint = nearest(trusted.kind, [kind for kind in kinds if kind])
                raise MisplacedError(("trusted", index, "kind"), f"no destination has this `kind`. {hint}")
        return self


class PolicyFile(Section):
    version: Literal[1]
    rules: list[Rule]
    limits: list[Limit] = Field(default_factory=list)
    flow: Flow | None = None
    shields: Shields | None = None
    private: Private | None = None
    audit: AuditSection = AuditSection()

    def selectors(self) -> Iterator[tuple[Location, Selector]]:
        sections: dict[tuple[str, ...], Any] = {("rules",): self.rules, ("limits",): self.limits}
        for name in ("untrusted", "trusted", "destinations", "sensitive"):
            sections["flow", name] = getattr(self.flow, name, ())
        for location, selectors in sections.items():
            for index, selector in enumerate(selectors):
                yield (*location, index), selector
        for name, section in (("shields", self.shields), ("private", self.private)):
            for below, selector in section.selectors() if section else ():
                yield (name, *below), selector

    @model_validator(mode="after")
    def _ids_are_unique(self) -> Self:
        ids = {tuple(location): each.id for location, each in self.selectors() if isinstance(each, Entry)}
        ids |= {("shields", *below): name for below, name in (self.shields.ids() if self.shields else ())}
        seen = set()
        for location, name in ids.items():
            if name in seen:
                raise MisplacedError(
                    (*location, "id"), f"'{name}' is the id of an earlier rule. Choose another"
                )
            seen.add(name)
        return self
