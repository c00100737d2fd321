"""The `private:` section of policy.yaml."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from mcpweir_core.durations import DAY, Seconds
from mcpweir_core.yaml_file import Location, MisplacedError, Section
from mcpweir_policies.selectors import ANY_CASE, Paths, Selector

Detected = Literal["email", "phone", "card", "account"]
DETECTED: tuple[Detected, ...] = get_args(Detected)

_OF_THE_CALL = frozenset({"args", "now", "tool", "hints"})
_ESCAPED_IN_A_NAME = r"\\u00(?:3[0-9]|[45])"  # a digit, a capital or _


def _region(code: str) -> str:
    import phonenumbers

    if code.upper() not in phonenumbers.SUPPORTED_REGIONS:
        raise ValueError("must be a country's two-letter code, such as US or GB")
    return code.upper()


def label_of(field: str) -> str:
    """`contacts.firstName` gives FIRST_NAME."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", field.rstrip(".*").rpartition(".")[2])
    return "_".join(re.findall(r"[A-Z][A-Z0-9]*", name.upper())) or "FIELD"


class PrivateEntry(Selector):
    allow_binary: bool = False

    @property
    def label(self) -> str:
        return f"private.{self.role}"

    @model_validator(mode="after")
    def _depends_on_the_caller_alone(self) -> Self:
        if self.when and (used := sorted(self.when.variables & _OF_THE_CALL)):
            # A list, a task's result and a log message come without the call's arguments.
            raise MisplacedError(("when",), f"can depend only on the caller here, and not on `{used[0]}`")
        return self


class Hide(PrivateEntry):
    detect: list[Annotated[Detected, ANY_CASE]] = Field(default_factory=lambda: list(DETECTED))
    fields: Paths | None = None

    @model_validator(mode="after")
    def _hides_something(self) -> Self:
        if not (self.detect or self.fields):
            raise ValueError("hides nothing. Add to `detect:` or `fields:`")
        for index, field in enumerate(self.fields or ()):
            if not re.search(r"[^\W_]", field.rstrip(".*").rpartition(".")[2]):
                raise MisplacedError(("fields", index), "must name a key, such as `name` or `customer.name`")
        return self


class Restore(PrivateEntry):
    arguments: Paths | None = None

    @property
    def restricts(self) -> bool:
        return False

    @model_validator(mode="after")
    def _is_for_tools(self) -> Self:
        if self.resources or self.prompts:
            raise ValueError("real values go back only to `tools:`")
        return self


class Private(Section):
    hide: Annotated[list[Hide], Field(min_length=1)]
    restore: list[Restore] = Field(default_factory=list)
    phone_regions: Annotated[list[Annotated[str, AfterValidator(_region)]], Field(max_length=10)] = Field(
        default_factory=lambda: ["US"]
    )
    expires_after: Annotated[Seconds, Field(gt=0, le=365 * DAY)] = DAY

    @cached_property
    def labels(self) -> str:
        """A pattern for the word in each placeholder that this policy can give out."""
        fields = (label_of(field) for entry in self.hide for field in entry.fields or ())
        return "|".join(sorted({*map(str.upper, DETECTED), *fields}))

    @cached_property
    def placeholder(self) -> re.Pattern[str]:
        """Also as it stands in a URI. Its group is what the brackets hold."""
        return re.compile(rf"(?:\[|%5[Bb])((?:{self.labels})_[0-9]{{1,18}})(?:\]|%5[Dd])")

    def may_hold_placeholder(self, data: bytes) -> bool:
        """Quick, for the results of servers that have nothing private."""
        patterns = (_ESCAPED_IN_A_NAME, *(rf"{each}_[0-9]" for each in self.labels.split("|")))
        return any(re.search(each.encode(), data) for each in patterns)

    def selectors(self) -> Iterator[tuple[Location, Selector]]:
        for key in ("hide", "restore"):
            yield from (((key, index), entry) for index, entry in enumerate(getattr(self, key)))
