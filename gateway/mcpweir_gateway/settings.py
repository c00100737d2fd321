"""The keys of a server in mcpweir.yaml that belong to the gateway."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from mcpweir_core.durations import MINUTE, Seconds
from mcpweir_core.urls import parse_http_url
from mcpweir_core.yaml_file import Section

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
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


class UpstreamSettings(Section):
    upstream: Annotated[str, AfterValidator(_url)] | None = None
    headers: dict[
        Annotated[str, AfterValidator(_header_name)], Annotated[str, AfterValidator(_header_value)]
    ] = Field(default_factory=dict, repr=False)
    timeout: Annotated[Seconds, Field(gt=0)] = 5 * MINUTE
