"""The `audit` section of policy.yaml: what each server must meet, and what is waived."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from cel_expr_python import cel
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from mcpweir_core.findings.severity import Severity
from mcpweir_core.yaml_file import MisplacedError, Section
from mcpweir_policies.conditions import AS_CEL, Condition, Vocabulary, source_of

_TEXT, _FLAG, _NUMBER = cel.Type.STRING, cel.Type.BOOL, cel.Type.INT
SERVER_FACTS = {
    **dict.fromkeys(("name", "transport", "issuer"), _TEXT),
    **dict.fromkeys(("behind_gateway", "pinned", "shared", "sandboxed", "is_loopback", "uses_tls"), _FLAG),
    **dict.fromkeys(("speaks_modern", "uses_sessions", "needs_token", "checks_origin"), _FLAG),
    **dict.fromkeys(("pkce", "iss_parameter", "client_documents", "revocation"), _FLAG),
    **dict.fromkeys(("protocol_versions", "scopes", "groups"), cel.Type.List(_TEXT)),
    "token_lifetime": _NUMBER,
}
TOOL_FACTS = {
    **dict.fromkeys(("name", "access"), _TEXT),
    **dict.fromkeys(("owner_checked", "list_filtered", "input_tightened", "one_at_a_time"), _FLAG),
    **dict.fromkeys(
        ("read_only", "destructive", "open_world", "annotated", "limited", "flow_guarded"), _FLAG
    ),
}
_OBJECT = cel.Type.Map(_TEXT, cel.Type.DYN)
OF_A_SERVER = Vocabulary({"server": _OBJECT, "tools": cel.Type.List(_OBJECT)}, {"server": SERVER_FACTS})
OF_A_TOOL = Vocabulary(
    {"server": _OBJECT, "tool": _OBJECT},
    {"server": SERVER_FACTS, "tool": TOOL_FACTS},
    {"tool.access": ("allow", "ask", "deny")},
)

Pack = Literal["baseline", "owasp-mcp-top-10", "ready-2026-07-28"]
_ANY_CASE = BeforeValidator(lambda value: str(value).lower())
_Name = Annotated[str, Field(min_length=1)]
_AboutServer = Annotated[
    Condition, BeforeValidator(lambda value: Condition(source_of(value), OF_A_SERVER)), AS_CEL
]
_AboutTool = Annotated[
    Condition, BeforeValidator(lambda value: Condition(source_of(value), OF_A_TOOL)), AS_CEL
]


class Requirement(Section):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    id: _Name
    title: _Name
    fix: str = ""
    severity: Annotated[Severity, _ANY_CASE] = Severity.MEDIUM
    when: _AboutServer | None = None
    require: _AboutServer | None = None
    each_tool: _AboutTool | None = None
    no_findings: list[_Name] = Field(default_factory=list)
    at_least: Annotated[Severity, _ANY_CASE] = Severity.MEDIUM

    @model_validator(mode="after")
    def _demands_something(self) -> Self:
        if not (self.require or self.each_tool or self.no_findings):
            raise ValueError("demands nothing. Add `require:`, `each_tool:` or `no_findings:`")
        return self


def _day(value: Any) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError("must be a date such as 2027-06-30") from None


def _reason(value: Any) -> str:
    if not str(value).strip():
        raise ValueError("must say why")
    return str(value)


class Waiver(Section):
    requirement: _Name  # or the id of a check
    server: _Name
    reason: Annotated[str, BeforeValidator(_reason)]
    until: Annotated[date, BeforeValidator(_day)]  # its last day


class AuditSection(Section):
    packs: list[Annotated[Pack, _ANY_CASE]] = Field(default_factory=lambda: list[Pack](["baseline"]))
    requirements: list[Requirement] = Field(default_factory=list)
    waivers: list[Waiver] = Field(default_factory=list)

    @model_validator(mode="after")
    def _ids_are_unique(self) -> Self:
        ids = [each.id for each in self.requirements]
        for index in (index for index, name in enumerate(ids) if name in ids[:index]):
            raise MisplacedError(("requirements", index, "id"), "is the id of an earlier one. Choose another")
        return self
