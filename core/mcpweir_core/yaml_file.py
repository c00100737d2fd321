"""Load a YAML 1.2 file into a pydantic model, with errors that name the file, the line and the fix."""

import difflib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.scanner import Scanner

from mcpweir_core.encoding import digest
from mcpweir_core.errors import OperatorError
from mcpweir_core.files import read_limited_file
from mcpweir_core.pasted import INVISIBLE, ODD_SPACE, unseen_character
from mcpweir_core.strict_json import MAX_DEPTH

MAX_VALUES_FROM_ALIASES = 100_000
MAX_TOKENS = 2_000_000  # 64 MiB of them would take gigabytes and many minutes
_MAX_REPORTED = 10
_NEVER_READ = (":timestamp", ":value")
# Where a space would have been YAML's own, and so not part of the value.
_MISTAKEN_FOR_SPACE = re.compile(rf"[{INVISIBLE}]|(^-?|:)[{ODD_SPACE}]|[{ODD_SPACE}](#|$)")
_CURLY_QUOTED = re.compile(r"[\u2018\u201c\u201e].*[\u2019\u201c\u201d]")

Location = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)


class Section(BaseModel):
    """A mapping in a file that people write."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _has_value(cls, value: object) -> object:
        # A `groups:` or `when:` whose lines were commented out must not read as "no restriction".
        if value is None:
            raise ValueError("has no value. Give it one, or remove the key")
        return value


class MisplacedError(ValueError):
    """Raised by a validator that knows which key, below its own, is wrong."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


def nearest(word: str, known: Sequence[str]) -> str:
    """A sentence that offers the closest known name, or else all of them."""
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Known: {', '.join(known) or 'none'}."


class _Scanner(Scanner):
    def fetch_more_tokens(self) -> Any:
        if self.tokens_taken > MAX_TOKENS:
            raise self._refusal(f"exceeds the limit of {MAX_TOKENS:,} keys, values and marks.")
        return super().fetch_more_tokens()

    def fetch_tag(self) -> None:
        # YAML would read `when: ! args.force` as `args.force`, which turns the rule around.
        raise self._refusal("YAML reads a value that starts with '!' as a tag. Quote it.")

    def fetch_flow_collection_start(self, *args: Any, **named: Any) -> None:
        if self.flow_level >= MAX_DEPTH:
            raise self._refusal(f"nesting exceeds the limit of {MAX_DEPTH} levels.")
        super().fetch_flow_collection_start(*args, **named)

    def scan_plain(self) -> Any:
        # Pasted from a page, `shop/wipe` with a no-break space after it would load, and deny nothing.
        token = super().scan_plain()
        if found := _MISTAKEN_FOR_SPACE.search(token.value):
            advice = f"holds {unseen_character(found[0])}. Remove it, or type a plain space."
            raise MarkedYAMLError(note=advice, problem_mark=token.start_mark)
        if _CURLY_QUOTED.fullmatch(token.value):
            advice = "a value is in curly quotes, which YAML keeps. Type straight ones."
            raise MarkedYAMLError(note=advice, problem_mark=token.start_mark)
        return token

    def _refusal(self, advice: str) -> MarkedYAMLError:
        return MarkedYAMLError(note=advice, problem_mark=self.reader.get_mark())


class YamlFile:
    def __init__(self, path: Path, *, reads_numbers: bool = False) -> None:
        """Without `reads_numbers`, only plain integers are numbers, so that 0123 or 12e3 stays as typed."""
        self.path = path
        self._kept_as_typed = _NEVER_READ + (() if reads_numbers else (":int", ":float"))
        content = read_limited_file(path)
        yaml = YAML(typ="safe", pure=True)
        yaml.Scanner = _Scanner
        try:
            with warnings.catch_warnings(action="ignore"):  # they quote lines, which may hold secrets
                self._root: Node | None = yaml.compose(content)
                if not isinstance(self._root, MappingNode):
                    raise self.error((), "must hold `key: value` lines. `mcpweir init` writes an example.")
                self._prepare(self._root)
                self._data = yaml.constructor.construct_document(self._root)
        except MarkedYAMLError as error:
            raise OperatorError(f"{path}:{error.problem_mark.line + 1}: {_syntax_advice(error)}") from None
        except RecursionError:
            raise OperatorError(f"{path}: is nested too deeply, or an alias holds itself.") from None
        except (YAMLError, ValueError, TypeError, LookupError, AssertionError):
            raise OperatorError(f"{path}: is not YAML text. Save it as UTF-8.") from None

    @property
    def digest(self) -> str:
        """Of what the file says, whatever its comments and layout."""
        return digest(ascii(self._data))

    def parse(self, model: type[Model], expand: Callable[[str], str] = str) -> Model:
        """`expand` rewrites each string value first, and raises ValueError to refuse one."""
        try:
            return model.model_validate(self._expanded(self._data, (), expand))
        except ValidationError as error:
            # An unknown key comes first: it is usually the cause of a missing one.
            details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
            lines = [str(self.error(*_explain(model, detail))) for detail in details[:_MAX_REPORTED]]
            raise OperatorError("\n".join(lines)) from None

    def error(self, location: Location, message: str) -> OperatorError:
        # A key that is not a name may be a header line that lacks its space, and so hold a secret.
        names = [str(part) for part in location if part != "[key]"]
        name = ".".join(part if re.fullmatch(r"[\w./-]+", part) else "?" for part in names)
        return OperatorError(f"{self.path}:{self._line(location)}: {name + ': ' if name else ''}{message}")

    def _line(self, location: Location) -> int:
        node, line = self._root, 0
        for part in location:
            if isinstance(node, MappingNode):
                found = [(key, value) for key, value in node.value if key.value == str(part)]
            elif isinstance(node, SequenceNode) and isinstance(part, int):
                found = [(item, item) for item in node.value[part : part + 1]]
            else:
                found = []
            if not found:
                break
            line, node = found[-1][0].start_mark.line, found[-1][1]
        return line + 1

    def _expanded(self, value: Any, location: Location, expand: Callable[[str], str]) -> Any:
        if isinstance(value, dict):
            return {key: self._expanded(item, (*location, key), expand) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(item, (*location, index), expand) for index, item in enumerate(value)]
        try:
            return expand(value) if isinstance(value, str) else value
        except ValueError as error:
            raise self.error(location, str(error)) from None

    def _prepare(self, root: Node) -> None:
        sizes: dict[int, int] = {}

        def size(node: Node, tags: tuple[str, ...]) -> int:
            if id(node) not in sizes:
                _check_keys(node)
                _keep_as_typed(node, tags)
                sizes[id(node)] = 1 + sum(size(*child) for child in _children(node, tags))
            return sizes[id(node)]

        if size(root, self._kept_as_typed) - len(sizes) > MAX_VALUES_FROM_ALIASES:
            raise self.error((), f"aliases expand past the limit of {MAX_VALUES_FROM_ALIASES} values.")


def _check_keys(node: Node) -> None:
    """The library skips this check in a mapping that has a merge key."""
    seen = set()
    for key, _ in node.value if isinstance(node, MappingNode) else ():
        if not isinstance(key, ScalarNode):
            raise MarkedYAMLError(note="a key must be plain text. Quote it.", problem_mark=key.start_mark)
        if key.value in seen:
            advice = f"duplicate key {key.value!r}. Keep one of the two."
            raise MarkedYAMLError(note=advice, problem_mark=key.start_mark)
        seen.add(key.value)


def _keep_as_typed(node: Node, tags: tuple[str, ...]) -> None:
    if str(node.tag).endswith(tags) and not re.fullmatch(r"0|[1-9][0-9]{0,17}", node.value):
        node.tag = "tag:yaml.org,2002:str"


def _children(node: Node, tags: tuple[str, ...]) -> Iterator[tuple[Node, tuple[str, ...]]]:
    """Each with the tags that stay as typed in it. No model says which values of a schema are numbers."""
    if isinstance(node, MappingNode):
        for key, value in node.value:
            yield key, tags
            yield value, _NEVER_READ if key.value == "json_schema" else tags
    elif isinstance(node, SequenceNode):
        yield from ((item, tags) for item in node.value)


def _syntax_advice(error: MarkedYAMLError) -> str:
    if error.problem is None:
        return str(error.note)
    problem = str(error.problem)
    if "'\\t'" in problem:
        return "YAML does not allow a tab here. Use spaces."
    if "'`'" in problem:
        return "YAML does not allow a backtick here. Remove the Markdown code fence, or quote the value."
    if "alias" in problem or "alias" in str(error.context):
        return "YAML reads a value that starts with '*' as an alias. Quote a value like that."
    return f"{problem}. Check the indentation, and quote values that hold ': ', '{{', '[' or quotes."


def _explain(model: type[BaseModel], detail: ErrorDetails) -> tuple[Location, str]:
    location, kind = detail["loc"], detail["type"]
    if kind == "extra_forbidden":
        return location, f"unknown key. {nearest(str(location[-1]), _known_keys(model, location[:-1]))}"
    if kind == "missing":
        return location, "is required. Add it."
    if kind == "value_error":
        cause = detail["ctx"]["error"]
        below = cause.location if isinstance(cause, MisplacedError) else ()
        message = str(cause)
        return (*location, *below), message if message.endswith((".", "?")) else f"{message}."
    if kind in ("model_type", "dict_type"):
        return location, "must hold indented `key: value` lines."
    if kind == "literal_error" and detail["input"] == detail["ctx"]["expected"]:
        return location, "must be a number. Remove the quotes."
    if kind == "list_type":
        return location, "must be a list, such as [first, second]."
    if kind == "too_short":
        return location, "must not be empty. Add an entry, or remove the key."
    return location, f"{detail['msg']}."


def _known_keys(model: type[BaseModel], location: Location) -> list[str]:
    for part in location:
        if part in model.model_fields:
            model = _model_within(model.model_fields[str(part)].annotation) or model
    return list(model.model_fields)


def _model_within(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)
