"""The format of policy.yaml."""

import fnmatch
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from mcpweir_core.yaml_file import MisplacedError, Section
from mcpweir_policies.conditions import Condition

Kind = Literal["tools", "resources", "prompts"]
KINDS: tuple[Kind, ...] = ("tools", "resources", "prompts")
_ONE_PATTERN = "must be one pattern, with * as the only wildcard. Write several as [shop/a, shop/b]"


def glob(pattern: str, *, ignore_case: bool) -> re.Pattern[str]:
    """Only `*` is special, since URIs hold `?` and `[`. fnmatch's translation does not backtrack."""
    return re.compile(
        fnmatch.translate(re.sub(r"([?\[])", r"[\1]", pattern)), re.IGNORECASE if ignore_case else 0
    )


def _check_pattern(pattern: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.*-]+/[^\s].*", pattern):
        raise ValueError("must be server/name, such as shop/refund, shop/* or */*")
    if re.search(r"[{}]", pattern):
        raise ValueError("cannot hold {...}. Write * in its place, or several patterns as [shop/a, shop/b]")
    if re.search(r",\s|\s$", pattern):
        raise ValueError(_ONE_PATTERN)
    return pattern


def _check_name_pattern(pattern: str) -> str:
    if re.search(r"[,|?\[\]]|\s\S*/", _check_pattern(pattern)):
        raise ValueError(_ONE_PATTERN)
    return pattern


def _compile(source: object) -> Condition:
    if not isinstance(source, str | bool):
        raise ValueError("must be a CEL expression. Put it in single quotes")
    return Condition(source if isinstance(source, str) else str(source).lower())


NamePatterns = Annotated[list[Annotated[str, AfterValidator(_check_name_pattern)]], Field(min_length=1)]
UriPatterns = Annotated[list[Annotated[str, AfterValidator(_check_pattern)]], Field(min_length=1)]


class Rule(Section):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    id: Annotated[str, Field(min_length=1)]
    tools: NamePatterns | None = None
    resources: UriPatterns | None = None
    prompts: NamePatterns | None = None
    when: Annotated[Condition, BeforeValidator(_compile)] | None = None
    effect: Annotated[Literal["allow", "deny"], BeforeValidator(lambda value: str(value).lower())]
    reason: str | None = None

    def patterns(self) -> Iterator[tuple[Kind, int, str]]:
        for kind in KINDS:
            for index, pattern in enumerate(getattr(self, kind) or ()):
                yield kind, index, pattern

    @model_validator(mode="after")
    def _has_targets(self) -> Self:
        if not any(self.patterns()):
            raise ValueError("matches nothing. Add `tools:`, `resources:` or `prompts:`")
        return self


class PolicyFile(Section):
    version: Literal[1]
    rules: list[Rule]

    @field_validator("rules")
    @classmethod
    def _ids_are_unique(cls, rules: list[Rule]) -> list[Rule]:
        seen = set()
        for index, rule in enumerate(rules):
            if rule.id in seen:
                raise MisplacedError(
                    (index, "id"), f"'{rule.id}' is the id of an earlier rule. Choose another"
                )
            seen.add(rule.id)
        return rules
