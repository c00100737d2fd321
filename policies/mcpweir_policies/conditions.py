"""CEL expressions, checked at load."""

import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeAlias

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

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
_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_VARIABLES = {
    "user": _OBJECT,
    "client": _OBJECT,
    "scopes": cel.Type.List(cel.Type.STRING),
    "server": cel.Type.STRING,
    "tool": cel.Type.STRING,
    "hints": cel.Type.Map(cel.Type.STRING, cel.Type.BOOL),
    "args": _OBJECT,
    "now": cel.Type.TIMESTAMP,
}
_FIELDS = {"user": ["id", "kind", "name", "groups"], "client": ["id"], "hints": list(Hints._fields)}
_FIELD_TYPES = {
    f"{variable}.{name}": cel.Type.STRING for variable in ("user", "client") for name in _FIELDS[variable]
}
_FIELD_TYPES["user.groups"] = cel.Type.List(cel.Type.STRING)
_EXTENSIONS = [ext_strings.ExtStrings(), cel.CelExtension("mcpweir", _FUNCTIONS)]
_ENVIRONMENT = cel.NewEnv(variables=_VARIABLES, extensions=_EXTENSIONS)
# Only for checking: here `user.groups == "staff"`, which is never true, does not compile.
_TYPED_ENVIRONMENT = cel.NewEnv(variables=_VARIABLES | _FIELD_TYPES, extensions=_EXTENSIONS)
_KIND_TEST = re.compile(r"(?<![\w.])user\.kind\s*[=!]=\s*'(\w*)'")
_STRINGS_AND_COMMENTS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*""")
_FIELD_USE = re.compile(r"(?<![\w.])(user|client|hints)\.(\w+)\b(?!\()")

Activation: TypeAlias = cel.Activation


class UndecidedError(Exception):
    """The expression has no usable value for this call."""


def activate(variables: Mapping[str, Any]) -> Activation:
    return _ENVIRONMENT.Activation(variables)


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
        return _ENVIRONMENT.compile(source)
    except RuntimeError:  # too long or too deep
        return None


class Expression:
    def __init__(self, source: str, types: tuple[cel.Type, ...], advice: str) -> None:
        try:
            self._expression = _ENVIRONMENT.compile(source)
            _TYPED_ENVIRONMENT.compile(source)
        except (RuntimeError, TypeError) as error:
            problem = re.sub(r"^.*?<input>:\S* | \(in container ''\)", "", str(error).splitlines()[0])
            raise ValueError(f"is not valid CEL: {problem}. It can use {', '.join(_VARIABLES)}.") from None
        if self._expression.return_type() not in (*types, cel.Type.DYN):
            raise ValueError(advice)
        self.source = source
        self.code = _STRINGS_AND_COMMENTS.sub(_emptied, source)
        if not {"person", "machine"}.issuperset(_KIND_TEST.findall(self.code)):
            raise ValueError('`user.kind` is "person" or "machine"')
        for variable, name in _FIELD_USE.findall(self.code):
            if name not in _FIELDS[variable]:
                raise ValueError(f"`{variable}` has no field '{name}'. {nearest(name, _FIELDS[variable])}")
        # A mention in a string counts too. That errs on the safe side.
        self.variables = frozenset(name for name in _VARIABLES if name in source)

    def _value(self, activation: Activation) -> object:
        try:
            return self._expression.eval(activation).value()
        except Exception:  # the library raises several kinds, and their text may quote arguments
            raise UndecidedError from None


class Condition(Expression):
    def __init__(self, source: str) -> None:
        super().__init__(source, (cel.Type.BOOL,), "must be true or false, such as `args.amount > 100`")

    def holds(self, activation: Activation) -> bool:
        result = self._value(activation)
        if result is True or result is False:
            return result
        raise UndecidedError  # CEL returns its errors as values


class Amount(Expression):
    def __init__(self, source: str) -> None:
        super().__init__(source, (cel.Type.INT, cel.Type.DOUBLE), "must be a number, such as `args.amount`")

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
