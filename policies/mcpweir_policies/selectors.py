"""What the sections of policy.yaml have in common: each entry picks some calls."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from mcpweir_core.yaml_file import Section
from mcpweir_policies.conditions import AS_CEL, Condition, source_of
from mcpweir_policies.decisions import Decision
from mcpweir_policies.patterns import KINDS, Kind, NamePatterns, UriPatterns


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


ANY_CASE = BeforeValidator(lambda value: str(value).lower())
_PATH = matching(
    r"\.|(\*|[^.*\[\],]+)(\.(\*|[^.*\[\],]+))*", "must be a path such as `to`, `items.email` or `items.*`"
)

Path = Annotated[str, _PATH]
Paths = Annotated[list[Path], Field(min_length=1)]


class Selector(Section):
    """Picks calls."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    tools: NamePatterns | None = None
    resources: UriPatterns | None = None
    prompts: NamePatterns | None = None
    when: Annotated[Condition, BeforeValidator(lambda value: Condition(source_of(value))), AS_CEL] | None = (
        None
    )

    @cached_property
    def role(self) -> str:
        return type(self).__name__.lower()

    @property
    def label(self) -> str:
        return f"flow.{self.role}"

    @cached_property
    def decision(self) -> Decision:
        """If it alone decides."""
        return Decision("deny", (self.label,))

    @property
    def restricts(self) -> bool:
        return True

    @property
    def is_enforced(self) -> bool:
        return True

    @property
    def reads_arguments(self) -> bool:
        """Apart from its condition."""
        return False

    def named(self) -> Iterator[tuple[str, int, str]]:
        """Every pattern in it, with its key."""
        return self.patterns()

    def patterns(self) -> Iterator[tuple[Kind, int, str]]:
        for kind in KINDS:
            for index, pattern in enumerate(getattr(self, kind) or ()):
                yield kind, index, pattern

    @model_validator(mode="after")
    def _has_targets(self) -> Self:
        if not any(self.patterns()):
            raise ValueError("matches nothing. Add `tools:`, `resources:` or `prompts:`")
        return self


class Entry(Selector):
    """Picks calls, and has a say in their decision."""

    id: Annotated[str, Field(min_length=1)]
    reason: str | None = None
    mode: Annotated[Literal["enforce", "log"], ANY_CASE] = "enforce"

    @property
    def label(self) -> str:
        return self.id

    @property
    def is_enforced(self) -> bool:
        return self.mode == "enforce"
