"""A rule's `when`: CEL, checked at load."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from mcpweir_core.yaml_file import nearest

_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_VARIABLES = {
    "user": _OBJECT,
    "client": _OBJECT,
    "scopes": cel.Type.List(cel.Type.STRING),
    "server": cel.Type.STRING,
    "tool": cel.Type.STRING,
    "args": _OBJECT,
    "now": cel.Type.TIMESTAMP,
}
_FIELDS = {"user": ["id", "kind", "name", "groups"], "client": ["id"]}
_ENVIRONMENT = cel.NewEnv(variables=_VARIABLES, extensions=[ext_strings.ExtStrings()])
_FIELD_TYPES = {
    f"{variable}.{name}": cel.Type.STRING for variable, names in _FIELDS.items() for name in names
}
_FIELD_TYPES["user.groups"] = cel.Type.List(cel.Type.STRING)
# Only for checking: here `user.groups == "staff"`, which is never true, does not compile.
_TYPED_ENVIRONMENT = cel.NewEnv(variables=_VARIABLES | _FIELD_TYPES, extensions=[ext_strings.ExtStrings()])
_KIND_TEST = re.compile(r"(?<![\w.])user\.kind\s*[=!]=\s*'(\w*)'")
_STRINGS_AND_COMMENTS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*""")
_FIELD_USE = re.compile(r"(?<![\w.])(user|client)\.(\w+)\b(?!\()")

Activation: TypeAlias = cel.Activation


class UndecidedError(Exception):
    """The condition is neither true nor false for this call."""


def activate(variables: Mapping[str, Any]) -> Activation:
    return _ENVIRONMENT.Activation(variables)


class Condition:
    def __init__(self, source: str) -> None:
        try:
            self._expression = _ENVIRONMENT.compile(source)
            _TYPED_ENVIRONMENT.compile(source)
        except (RuntimeError, TypeError) as error:
            problem = re.sub(r"^.*?<input>:\S* | \(in container ''\)", "", str(error).splitlines()[0])
            raise ValueError(f"is not valid CEL: {problem}. It can use {', '.join(_VARIABLES)}.") from None
        if self._expression.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError("must be true or false, such as `args.amount > 100`")
        code = _STRINGS_AND_COMMENTS.sub(_emptied, source)
        if not {"person", "machine"}.issuperset(_KIND_TEST.findall(code)):
            raise ValueError('`user.kind` is "person" or "machine"')
        for variable, name in _FIELD_USE.findall(code):
            if name not in _FIELDS[variable]:
                raise ValueError(f"`{variable}` has no field '{name}'. {nearest(name, _FIELDS[variable])}")
        # A mention in a string counts too. That errs on the safe side.
        self.reads_arguments = "args" in source
        self.reads_clock = "now" in source

    def holds(self, activation: Activation) -> bool:
        try:
            result = self._expression.eval(activation).value()
        except Exception:  # the library raises several kinds, and their text may quote arguments
            raise UndecidedError from None
        if result is True or result is False:
            return result
        raise UndecidedError  # CEL returns its errors as values


def _emptied(literal: re.Match[str]) -> str:
    """Keep a string only if it is one word, so that no text within it can read as code."""
    text = literal[0][1:-1]
    return f"'{text}'" if text.isidentifier() else "''"
