"""`policy test`: calls with the decisions that they should get."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mcpweir_core.tokens.access_tokens import MACHINE_PREFIX, Caller
from mcpweir_core.yaml_file import Section, YamlFile
from mcpweir_policies.decisions import Decision, Effect
from mcpweir_policies.engine import INVALID_ARGUMENTS, unknown_server
from mcpweir_policies.patterns import Kind
from mcpweir_policies.standalone import PolicyEngine


def full_name(text: str) -> str:
    if not all(text.partition("/")):
        raise ValueError("must be server/name, such as shop/refund")
    return text


FullName = Annotated[str, AfterValidator(full_name)]


class User(Section):
    name: str = "someone"
    kind: Literal["person", "machine"] = "person"
    id: str | None = None
    groups: list[str] = Field(default_factory=list)
    client: str | None = None
    scopes: list[str] = Field(default_factory=list)
    actors: list[str] = Field(default_factory=list)

    @property
    def caller(self) -> Caller:
        name, identity, client = self.name, f"user:{self.name}", ""
        if self.kind == "machine":
            client = name.removeprefix(MACHINE_PREFIX)
            name = identity = MACHINE_PREFIX + client
        return Caller(
            self.id or identity,
            self.kind,
            name,
            tuple(self.groups),
            self.client or client,
            tuple(self.scopes),
            actors=tuple(self.actors),
        )


class Use(Section):
    tool: FullName | None = None
    resource: FullName | None = None
    prompt: FullName | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if [self.tool, self.resource, self.prompt].count(None) != 2:
            raise ValueError("needs one of `tool:`, `resource:` and `prompt:`")
        return self

    def decide(self, engine: PolicyEngine, caller: Caller, *, approved: bool = False) -> Decision:
        kind: Kind = "tools" if self.tool else "resources" if self.resource else "prompts"
        server, _, name = str(self.tool or self.resource or self.prompt).partition("/")
        return engine.decide(caller, server, name, self.arguments, kind=kind, approved=approved)


class EarlierUse(Use):
    result: Any = None
    times: Annotated[int, Field(ge=1, le=10_000)] = 1


class Case(Use):
    name: str
    user: User | None = None
    after: list[EarlierUse] = Field(default_factory=list)
    expect: Annotated[Effect | Literal["invalid"], BeforeValidator(lambda value: str(value).lower())]
    rule: str | None = None


class CasesFile(Section):
    version: Literal[1]
    user: User = User()
    cases: Annotated[list[Case], Field(min_length=1)]


class Outcome(NamedTuple):
    name: str
    failure: str | None


def run_cases(path: Path, engine: PolicyEngine) -> Iterator[Outcome]:
    source = YamlFile(path, reads_numbers=True)
    file = source.parse(CasesFile)
    for index, case in enumerate(file.cases):
        engine.reset()
        failure = _failure(case, (case.user or file.user).caller, engine)
        yield Outcome(case.name, failure and str(source.error(("cases", index), failure)))


def _failure(case: Case, caller: Caller, engine: PolicyEngine) -> str | None:
    for position, earlier in enumerate(case.after, 1):
        for _ in range(earlier.times):
            if not (decision := earlier.decide(engine, caller, approved=True)).allowed:
                return f"step {position} of `after` got {_described(decision)}"
        if earlier.tool:
            server, _, tool = earlier.tool.partition("/")
            engine.observe(caller, server, tool, earlier.arguments, earlier.result)
    decision = case.decide(engine, caller)
    # Any policy denies a mistyped name or argument, so such a denial proves nothing.
    server = str(case.tool or case.resource or case.prompt).partition("/")[0]
    patterns = (text for _, selector in engine.policy.file.selectors() for _, _, text in selector.patterns())
    if all(unknown_server(pattern, [server]) for pattern in patterns):
        return f"no rule names the server '{server}'"
    is_invalid = decision.reason.startswith(INVALID_ARGUMENTS) or decision.reason == PolicyEngine.NO_SUCH_TOOL
    if ("invalid" if is_invalid else decision.effect) == case.expect and case.rule in (None, *decision.rules):
        return None
    return f"expected {case.expect}{f' by {case.rule}' if case.rule else ''}, but got {_described(decision)}"


def _described(decision: Decision) -> str:
    rules = f" by {', '.join(decision.rules)}" if decision.rules else ""
    return f"{decision.effect}{rules}. {decision.reason}".strip()
