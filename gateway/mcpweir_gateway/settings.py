"""The keys of mcpweir.yaml that belong to the gateway."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from mcpweir_core.durations import DAY, MINUTE, Seconds
from mcpweir_core.sandbox.settings import SandboxEntry
from mcpweir_core.urls import parse_http_url
from mcpweir_core.wire.eras import Era
from mcpweir_core.wire.mirrored_headers import HEADER_NAME
from mcpweir_core.yaml_file import Section

HTTP_KEYS = ("headers", "mint_token")
STDIO_KEYS = ("env", "shared", "max_processes", "sandbox")
GATEWAY_KEYS = ("timeout", "idle_timeout", "era", "recheck_pins_after", "sticky")

_OUR_HEADERS = re.compile(
    r"mcp-.*|content-.*|accept|accept-encoding|transfer-encoding|connection", re.IGNORECASE
)


def _url(text: str) -> str:
    parse_http_url(text)
    return text


def _header_name(name: str) -> str:
    if not HEADER_NAME.fullmatch(name) or _OUR_HEADERS.fullmatch(name):
        raise ValueError("must be a header name, and not one that the gateway sets itself")
    return name


def _header_value(value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise ValueError("must be one line of printable ASCII")
    return value


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[^=\s\0]+", name):
        raise ValueError("must be the name of an environment variable. Write `NAME: value`")
    return name


Url = Annotated[str, AfterValidator(_url)]
Headers = dict[Annotated[str, AfterValidator(_header_name)], Annotated[str, AfterValidator(_header_value)]]


class UpstreamSettings(Section):
    upstream: Url | None = None
    headers: Headers = Field(default_factory=dict, repr=False)
    mint_token: bool = False
    command: Annotated[list[str], Field(min_length=1)] | None = Field(default=None, repr=False)
    env: dict[Annotated[str, AfterValidator(_variable_name)], str | bool] = Field(
        default_factory=dict, repr=False
    )
    sandbox: SandboxEntry = None
    shared: bool = False
    max_processes: Annotated[int, Field(ge=1)] = 50
    timeout: Annotated[Seconds, Field(gt=0)] = 5 * MINUTE
    idle_timeout: Annotated[Seconds, Field(gt=0)] = 30 * MINUTE
    recheck_pins_after: Seconds = 0
    era: Literal["auto"] | Era = "auto"
    sticky: bool | None = None

    @property
    def is_sticky(self) -> bool:
        return bool(self.command) if self.sticky is None else self.sticky

    @property
    def keeps_files(self) -> bool:
        return any("{state}" in text for text in (*(self.command or ()), *self.environment.values()))

    @property
    def environment(self) -> dict[str, str]:
        return {name: each if isinstance(each, str) else str(each).lower() for name, each in self.env.items()}

    @property
    def is_per_user(self) -> bool:
        return bool(self.command) and not self.shared

    @property
    def is_behind_gateway(self) -> bool:
        return bool(self.upstream or self.command)


class ApprovalSettings(Section):
    lifetime: Annotated[Seconds, Field(gt=0, le=7 * DAY)] = 10 * MINUTE
    webhook: Url | None = Field(default=None, repr=False)
    webhook_headers: Headers = Field(default_factory=dict, repr=False)
