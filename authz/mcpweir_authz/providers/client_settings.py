"""What mcpweir needs in order to be a client of another authorization server."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from mcpweir_core.tokens.resource_guard import SCOPE_NAME
from mcpweir_core.urls import parse_secure_url
from mcpweir_core.yaml_file import Section

_OURS = frozenset(
    {"client_id", "redirect_uri", "response_type", "response_mode", "scope", "state", "nonce"}
    | {"code_challenge", "code_challenge_method"}
)


def _secure(url: str) -> str:
    parse_secure_url(url)
    return url


def _parameter(name: str) -> str:
    if name in _OURS:
        raise ValueError("is a parameter that mcpweir sets itself. Remove it")
    return name


def _scope(name: str) -> str:
    if not SCOPE_NAME.fullmatch(name):
        raise ValueError("a scope is one word of printable ASCII. Write several as [first, second]")
    return name


SecureUrl = Annotated[str, AfterValidator(_secure)]


class OAuthClientSettings(Section):
    label: str | None = None
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    auth_method: Literal["client_secret_basic", "client_secret_post"] | None = None
    scopes: list[Annotated[str, AfterValidator(_scope)]] | None = None
    parameters: dict[Annotated[str, AfterValidator(_parameter)], str] = Field(default_factory=dict)
