"""The `shields:` section of policy.yaml."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from mcpweir_core.durations import Seconds
from mcpweir_core.strict_json import MAX_DEPTH
from mcpweir_core.yaml_file import Location, MisplacedError, Section, nearest
from mcpweir_policies.patterns import Kind, NamePatterns
from mcpweir_policies.selectors import Entry, Path, Paths, Selector, matching
from mcpweir_policies.shields.extra_schema import ExtraSchema
from mcpweir_policies.shields.templates import check_template

Template = Annotated[str, AfterValidator(check_template)]
Id = Annotated[str, Field(min_length=1)]
Line = Annotated[str, matching(r"[^*].*", "must be one line that starts with fixed text")]


class Shield(Selector):
    """What the engine hands on to whoever runs the call."""

    _label: str = PrivateAttr("")

    @property
    def label(self) -> str:
        return self._label


def _only_tools(selector: Selector) -> None:
    for key in ("resources", "prompts"):
        if getattr(selector, key):
            raise MisplacedError((key,), "cannot stand here. This is only for `tools:`")


class Input(Entry):
    """More demands on the arguments of a tool or a prompt."""

    json_schema: dict[str, Any] | None = None
    max_bytes: Annotated[int, Field(ge=2)] | None = None
    max_depth: Annotated[int, Field(ge=1, le=MAX_DEPTH)] | None = None

    @property
    def reads_arguments(self) -> bool:
        return True

    @cached_property
    def extra(self) -> ExtraSchema:
        return ExtraSchema(self.json_schema or {}, self.max_bytes, self.max_depth)

    @model_validator(mode="after")
    def _demands_something(self) -> Self:
        if self.resources:
            raise MisplacedError(("resources",), "have no arguments. Use a rule with a `when` on `tool`")
        if not (self.json_schema or self.max_bytes or self.max_depth):
            raise ValueError("needs `json_schema:`, `max_bytes:` or `max_depth:`")
        self.extra.verify()
        return self


class OneAtATime(Shield):
    """Its `tools` run alone. Its `reads` run together, but never during one of the former."""

    id: Id
    reads: NamePatterns | None = None
    wait: Annotated[Seconds, Field(gt=0, le=600)] = 30

    @cached_property
    def role(self) -> str:
        return "one_at_a_time"

    @property
    def label(self) -> str:
        return self.id

    def patterns(self) -> Iterator[tuple[Kind, int, str]]:
        yield from super().patterns()
        yield from (("tools", index, each) for index, each in enumerate(self.reads or ()))

    def named(self) -> Iterator[tuple[str, int, str]]:
        yield from super().patterns()
        yield from (("reads", index, each) for index, each in enumerate(self.reads or ()))

    @model_validator(mode="after")
    def _has_writes(self) -> Self:
        _only_tools(self)
        if not self.tools:
            raise ValueError("needs `tools:`, the writes")
        return self


class HandlePart(Shield):
    """Says where one kind of handle stands. Its label is the id of that kind."""

    @property
    def reads_arguments(self) -> bool:
        """Even to mint or list: a server may copy an undeclared `id` into the object that it makes."""
        return True


class Mints(HandlePart):
    """The server's result gives the new handle, or confirms the one that the caller chose in `argument`."""

    result: Path | None = None
    text: Template | None = None
    argument: Path | None = None
    confirmed_by: Id | None = None

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        _only_tools(self)
        if not (self.result or self.text or self.argument):
            raise ValueError("needs `result:`, `text:` or `argument:`, to say where the new handle stands")
        return self


class Takes(HandlePart):
    arguments: Paths | None = None
    uri: Template | None = None

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if bool(self.resources) != bool(self.uri):
            raise ValueError('`resources:` and `uri:` go together, as in `uri: "note://{}"`')
        if bool(self.tools or self.prompts) != bool(self.arguments):
            raise ValueError("`arguments:` goes together with `tools:` or `prompts:`")
        return self


class Releases(Takes):
    confirmed_by: Id | None = None

    @model_validator(mode="after")
    def _is_for_tools(self) -> Self:
        _only_tools(self)
        return self


class Lists(HandlePart):
    """Of its results, only the caller's own entries and what is named here get through."""

    at: Paths | None = None
    lines: Annotated[list[Template], Field(min_length=1)] | None = None
    entry: Literal["line", "indented", "paragraph"] = "line"
    keep: Paths | None = None
    counts: Paths | None = None
    keep_lines: list[Line] = Field(default_factory=list)
    empty: list[Line] = Field(default_factory=list)

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if not (self.at or self.lines):
            raise ValueError("needs `at:` or `lines:`, to say where the handle of an entry stands")
        return self


class HandleKind(Section):
    id: Id
    minted_by: list[Mints] = Field(default_factory=list)
    taken_by: list[Takes] = Field(default_factory=list)
    released_by: list[Releases] = Field(default_factory=list)
    listed_by: list[Lists] = Field(default_factory=list)
    released_with: Id | None = None
    expires_after: Annotated[Seconds, Field(gt=0)] | None = None
    ends_with_process: bool = False
    shared_within: list[Id] = Field(default_factory=list)

    @cached_property
    def is_chosen(self) -> bool:
        return any(each.argument for each in self.minted_by)

    def parts(self) -> Iterator[tuple[Location, HandlePart]]:
        for key in ("minted_by", "taken_by", "released_by", "listed_by"):
            yield from (((key, index), part) for index, part in enumerate(getattr(self, key)))

    @model_validator(mode="after")
    def _guards_something(self) -> Self:
        if not (self.taken_by or self.released_by or self.listed_by or self.is_chosen):
            raise ValueError("guards nothing. Add `taken_by:` or `listed_by:`")
        for index, group in enumerate(self.shared_within):
            if group.startswith(("group:", "user:")):
                raise MisplacedError(("shared_within", index), "must be the bare name of a group")
        for _, part in self.parts():
            part._label = self.id
        return self


class Shields(Section):
    handles: list[HandleKind] = Field(default_factory=list)
    input: list[Input] = Field(default_factory=list)
    one_at_a_time: list[OneAtATime] = Field(default_factory=list)

    @cached_property
    def kinds(self) -> dict[str, HandleKind]:
        return {kind.id: kind for kind in self.handles}

    def selectors(self) -> Iterator[tuple[Location, Selector]]:
        for index, kind in enumerate(self.handles):
            yield from ((("handles", index, *below), part) for below, part in kind.parts())
        for key in ("input", "one_at_a_time"):
            yield from (((key, index), each) for index, each in enumerate(getattr(self, key)))

    def ids(self) -> Iterator[tuple[Location, str]]:
        for key in ("handles", "input", "one_at_a_time"):
            yield from (((key, index), each.id) for index, each in enumerate(getattr(self, key)))

    @model_validator(mode="after")
    def _parents_exist(self) -> Self:
        for index, kind in enumerate(self.handles):
            if kind.released_with and kind.released_with not in self.kinds:
                hint = nearest(kind.released_with, list(self.kinds))
                raise MisplacedError(("handles", index, "released_with"), f"no handle has this id. {hint}")
        return self
