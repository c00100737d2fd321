"""CEL expressions, checked at load."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeAlias

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings
from pydantic import WithJsonSchema

from mcpweir_core.pasted import unseen_character
from mcpweir_core.yaml_file import nearest
from mcpweir_policies.decisions import Hints
from mcpweir_policies.functions import addresses, paths


def _read_only_sql(*arguments: str) -> bool:
    from mcpweir_policies.functions.sql import read_only_sql  # its parser is slow to load

    return read_only_sql(*arguments)


def _function(
    name: str, returns: cel.Type, implementation: Callable[..., Any], *arities: int
) -> cel.FunctionDecl:
    overloads = [
        cel.Overload(f"{name}_{arity}", returns, [cel.Type.STRING] * arity, impl=implementation)
        for arity in arities
    ]
    return cel.FunctionDecl(name, overloads)


_FUNCTIONS = [
    _function("in_folder", cel.Type.BOOL, paths.in_folder, 2),
    _function("url_host", cel.Type.STRING, addresses.url_host, 1),
    _function("email_domain", cel.Type.STRING, addresses.email_domain, 1),
    _function("in_domain", cel.Type.BOOL, addresses.in_domain, 2),
    _function("read_only_sql", cel.Type.BOOL, _read_only_sql, 1, 2),
]
_EXTENSIONS = [ext_strings.ExtStrings(), cel.CelExtension("mcpweir", _FUNCTIONS)]
_STRINGS_AND_COMMENTS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*""")
AS_CEL = WithJsonSchema({"type": ["string", "boolean"], "description": "A CEL expression"})

Activation: TypeAlias = cel.Activation


class Vocabulary:
    """What expressions of one kind can name: variables, their fields, and the values of some of those."""

    def __init__(
        self,
        variables: Mapping[str, cel.Type],
        fields: Mapping[str, Mapping[str, cel.Type]],
        values: Mapping[str, Sequence[str]] = {},
    ) -> None:
        self.variables = variables
        self.environment = cel.NewEnv(variables=dict(variables), extensions=_EXTENSIONS)
        self._fields, self._values = fields, values
        types = {f"{variable}.{name}": kind for variable in fields for name, kind in fields[variable].items()}
        # Only for checking: here `user.groups == "staff"`, which is never true, does not compile.
        self.typed_environment = cel.NewEnv(variables={**variables, **types}, extensions=_EXTENSIONS)

    def activate(self, variables: Mapping[str, Any]) -> Activation:
        return self.environment.Activation(variables)

    def check(self, code: str) -> None:
        """For the mistakes that compile, and then never match."""
        for name, values in self._values.items():
            if not set(values).issuperset(
                re.findall(rf"(?<![\w.]){re.escape(name)}\s*[=!]=\s*'(\w*)'", code)
            ):
                raise ValueError(f"`{name}` is " + " or ".join(f'"{each}"' for each in values))
        for variable, name in re.findall(r"(?<![\w.])(\w+)\.(\w+)\b(?!\()", code):
            if (known := self._fields.get(variable)) and name not in known:
                raise ValueError(f"`{variable}` has no field '{name}'. {nearest(name, list(known))}")


_TEXT = cel.Type.STRING
_OBJECT = cel.Type.Map(_TEXT, cel.Type.DYN)
_OF_A_CALL = Vocabulary(
    {
        "user": _OBJECT,
        "client": _OBJECT,
        "scopes": cel.Type.List(_TEXT),
        "actors": cel.Type.List(_TEXT),
        "server": _TEXT,
        "tool": _TEXT,
        "hints": cel.Type.Map(_TEXT, cel.Type.BOOL),
        "args": _OBJECT,
        "now": cel.Type.TIMESTAMP,
    },
    {
        "user": {"id": _TEXT, "kind": _TEXT, "name": _TEXT, "groups": cel.Type.List(_TEXT)},
        "client": {"id": _TEXT},
        "hints": dict.fromkeys(Hints._fields, cel.Type.BOOL),
    },
    {"user.kind": ("person", "machine")},
)
activate = _OF_A_CALL.activate


class UndecidedError(Exception):
    """The expression has no usable value for this call."""


def source_of(value: object) -> str:
    if not isinstance(value, str | bool):
        raise ValueError("must be a CEL expression. Put it in single quotes")
    return value if isinstance(value, str) else str(value).lower()


def is_false(source: str, activation: Activation) -> bool:
    """For an expression made of conditions that have been checked. An error is not false."""
    expression = _compiled(source)
    try:
        return expression is not None and expression.eval(activation).value() is False
    except Exception:
        return False


@lru_cache(4096)
def _compiled(source: str) -> Any:
    try:
        return _OF_A_CALL.environment.compile(source)
    except RuntimeError:  # too long or too deep
        return None


class Expression:
    def __init__(self, source: str, types: tuple[cel.Type, ...], advice: str, vocabulary: Vocabulary) -> None:
        if character := unseen_character(source):  # within a string, it would silently match nothing
            raise ValueError(f"holds {character}. Type a plain space, or write it as a \\u escape.")
        if not unicodedata.is_normalized("NFC", source):
            raise ValueError("holds an accent apart from its letter. Retype it, or write it as a \\u escape.")
        try:
            self._expression = vocabulary.environment.compile(source)
            vocabulary.typed_environment.compile(source)
        except (RuntimeError, TypeError) as error:
            problem = re.sub(r"^.*?<input>:\S* | \(in container ''\)", "", str(error).splitlines()[0])
            if re.search(r"[\u2018\u2019\u201c-\u201e]", _STRINGS_AND_COMMENTS.sub("", source)):
                problem = "its curly quotes must be straight ones"
            names = ", ".join(vocabulary.variables)
            raise ValueError(f"is not valid CEL: {problem}. It can use {names}.") from None
        if self._expression.return_type() not in (*types, cel.Type.DYN):
            raise ValueError(advice)
        self.source = source
        self.code = _STRINGS_AND_COMMENTS.sub(_emptied, source)
        vocabulary.check(self.code)
        # A mention in a string counts too. That errs on the safe side.
        self.variables = frozenset(name for name in vocabulary.variables if name in source)

    def _value(self, activation: Activation) -> object:
        try:
            return self._expression.eval(activation).value()
        except Exception:  # the library raises several kinds, and their text may quote arguments
            raise UndecidedError from None


class Condition(Expression):
    def __init__(self, source: str, vocabulary: Vocabulary = _OF_A_CALL) -> None:
        super().__init__(
            source, (cel.Type.BOOL,), "must be true or false, such as `args.amount > 100`", vocabulary
        )

    def holds(self, activation: Activation) -> bool:
        result = self._value(activation)
        if result is True or result is False:
            return result
        raise UndecidedError  # CEL returns its errors as values


class Amount(Expression):
    def __init__(self, source: str) -> None:
        super().__init__(
            source, (cel.Type.INT, cel.Type.DOUBLE), "must be a number, such as `args.amount`", _OF_A_CALL
        )

    def of(self, activation: Activation) -> Decimal:
        """A negative amount would refill the budget, so it is refused."""
        result = self._value(activation)
        if isinstance(result, int | float) and not isinstance(result, bool) and 0 <= result < math.inf:
            return Decimal(str(result))
        raise UndecidedError


def _emptied(literal: re.Match[str]) -> str:
    """Keep a string only if it is one word, so that no text within it can read as code."""
    text = literal[0][1:-1]
    return "" if literal[0].startswith("//") else f"'{text}'" if text.isidentifier() else "''"
