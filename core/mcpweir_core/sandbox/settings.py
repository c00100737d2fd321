"""A server's `sandbox:` in mcpweir.yaml."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from mcpweir_core.yaml_file import Section

_Paths = list[Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]]


class SandboxSettings(Section):
    enabled: bool = True
    read: _Paths = Field(default_factory=list)
    write: _Paths = Field(default_factory=list)
    network: bool = False

    @model_validator(mode="after")
    def _grants_need_a_sandbox(self) -> Self:
        if not self.enabled and (self.read or self.write or self.network):
            raise ValueError("is switched off, so its grants would limit nothing. Remove one or the other")
        return self


def _from_switch(value: object) -> object:
    if not isinstance(value, bool | dict):
        raise ValueError("must be true, false, or the grants `read:`, `write:` and `network:`")
    return {"enabled": value} if isinstance(value, bool) else value


SandboxEntry = Annotated[
    SandboxSettings | None, BeforeValidator(_from_switch, json_schema_input_type=SandboxSettings | bool)
]
