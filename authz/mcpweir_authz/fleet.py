"""The registered servers: which one a request means, who may use it, and with which scopes."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Self

from authlib.oauth2.base import OAuth2Error
from authlib.oauth2.rfc6749.errors import InvalidScopeError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mcpweir_authz.vault.settings import AccountSettings
from mcpweir_core.tokens.resource_guard import SCOPE_NAME
from mcpweir_core.urls import canonical_resource
from mcpweir_core.yaml_file import MisplacedError, Section, nearest

if TYPE_CHECKING:
    from mcpweir_authz.store.users import User

IDENTITY_SCOPES = ("openid", "profile")
# Clients add these by habit. Asking for them says nothing about access to the server.
HABITUAL_SCOPES = frozenset({*IDENTITY_SCOPES, "offline_access", "email"})


class InvalidTargetError(OAuth2Error):
    """RFC 8707 section 2."""

    error = "invalid_target"


def check_group(name: str) -> str:
    if not re.fullmatch(r"[^\s,]([^,]{0,126}[^\s,])?", name) or not name.isprintable():
        raise ValueError("a group is up to 128 printable characters, without commas")
    return name


def _check_scope(name: str) -> str:
    if not SCOPE_NAME.fullmatch(name):
        raise ValueError("a scope is one word of printable ASCII. Write several as [first, second]")
    if name in HABITUAL_SCOPES:
        raise ValueError(f"'{name}' belongs to OpenID Connect. Remove it here")
    return name


def _list_as_mapping(filler: object) -> BeforeValidator:
    def convert(value: object) -> object:
        if isinstance(value, list) and all(type(item) in (str, int) for item in value):
            return dict.fromkeys(value, filler)
        if isinstance(value, dict) and None not in value.values():
            return value
        raise ValueError("must be a list such as [first, second], or `name: value` lines with a value each")

    return BeforeValidator(convert, json_schema_input_type=list[str] | dict[str, str | list[str]])


ScopeName = Annotated[str, AfterValidator(_check_scope)]
GroupName = Annotated[str, AfterValidator(check_group)]


class ServerAccess(Section):
    """Scopes map to their descriptions, and groups to their scopes. None stands for all of them."""

    scopes: Annotated[dict[ScopeName, str], _list_as_mapping("")] = Field(default_factory=dict)
    default_scopes: list[str] | None = None
    groups: (
        Annotated[dict[GroupName, list[str] | None], Field(min_length=1), _list_as_mapping(None)] | None
    ) = None
    require_dpop: bool = False
    account: AccountSettings | None = None

    @model_validator(mode="after")
    def _scopes_are_declared(self) -> Self:
        uses: dict[tuple[str, ...], list[str] | None] = {("default_scopes",): self.default_scopes}
        uses |= {("groups", group): scopes for group, scopes in (self.groups or {}).items()}
        for location, scopes in uses.items():
            for scope in scopes or ():
                if scope not in self.scopes:
                    hint = nearest(scope, list(self.scopes))
                    raise MisplacedError(location, f"'{scope}' is not in this server's scopes. {hint}")
        return self


@dataclass(frozen=True)
class Server:
    name: str
    resource: str  # as registered, and so as tokens spell it
    access: ServerAccess

    @cached_property
    def canonical(self) -> str:
        return canonical_resource(self.resource)

    @cached_property
    def default_scopes(self) -> list[str]:
        return list(self.access.scopes) if self.access.default_scopes is None else self.access.default_scopes

    def permitted_scopes(self, groups: Iterable[str], ceiling: Collection[str] | None) -> set[str] | None:
        """What members of `groups` may get through a client, or None if they may not use the server."""
        scopes, by_group = self.access.scopes, self.access.groups
        if by_group is None:
            permitted = set(scopes)
        elif matched := [by_group[group] for group in groups if group in by_group]:
            permitted = {scope for allowed in matched for scope in (scopes if allowed is None else allowed)}
        else:
            return None
        return permitted if ceiling is None else permitted.intersection(ceiling)

    def scopes_for(self, user: "User", ceiling: Collection[str] | None = None) -> set[str] | None:
        """The operator did not add a provider's users one by one, so a server must name their group."""
        if user.is_federated and self.access.groups is None:
            return None
        return self.permitted_scopes(user.groups, ceiling)

    def narrow(self, requested: str | None, permitted: Collection[str], default: Sequence[str]) -> list[str]:
        """What was asked for and is permitted, or the default if no scope of this server was asked for."""
        wanted = [scope for scope in (requested or "").split() if scope in self.access.scopes]
        granted = [scope for scope in dict.fromkeys(wanted or default) if scope in permitted]
        if wanted and not granted:
            raise InvalidScopeError("None of the requested scopes can be granted.")
        return granted


def identity_scopes(scope: str | None) -> list[str]:
    asked = (scope or "").split()
    return [name for name in IDENTITY_SCOPES if name in asked] if "openid" in asked else []


class Fleet:
    def __init__(self, servers: Iterable[Server], default: str | None) -> None:
        self.servers = {server.name: server for server in servers}
        self._default = default
        self._by_resource = {
            spelling: server
            for server in self.servers.values()
            for spelling in (server.canonical, server.resource)
        }

    def find(self, resource: str) -> Server | None:
        try:
            return self._by_resource.get(resource) or self._by_resource.get(canonical_resource(resource))
        except ValueError:
            return None

    def select(self, resources: Sequence[str], among: Collection[str] | None) -> Server:
        """The one server that a token will be for. `among` names the servers open to the client."""
        if len(resources) > 1 and len({id(self.find(resource)) for resource in resources}) > 1:
            raise InvalidTargetError("A token is for one server. Send one 'resource'.")
        names = self.servers if among is None else among
        if resources:
            server = self.find(resources[0])
        elif len(names) == 1:
            server = self.servers.get(next(iter(names)))
        elif self._default is not None and self._default in names:
            server = self.servers[self._default]
        else:
            raise InvalidTargetError("Send the URL of the MCP server as 'resource'.")
        if server is None or server.name not in names:
            raise InvalidTargetError("The 'resource' is not a server that this client can use here.")
        return server
