"""`sign_in` and `workloads` in mcpweir.yaml."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mcpweir_authz.fleet import GroupName
from mcpweir_authz.providers.claims import Condition
from mcpweir_authz.providers.client_settings import OAuthClientSettings, SecureUrl
from mcpweir_core.durations import DAY, HOUR, MINUTE, Seconds
from mcpweir_core.tokens.public_keys import parse_jwks
from mcpweir_core.yaml_file import MisplacedError, Section

# Every token of an issuer has these, and whoever asks for a token often picks its audience.
_SHARED_CLAIMS = frozenset({"iss", "aud", "exp", "iat", "nbf", "jti"})
# These sign for anyone, and a branch or a job can have any name. Each claim here starts with its owner.
_OWNER_CLAIMS = {
    "https://token.actions.githubusercontent.com": (
        "repository_id",
        "repository_owner_id",
        "enterprise_id",
        "repository",
        "repository_owner",
        "workflow_ref",
        "sub",
    ),
    "https://gitlab.com": ("project_id", "namespace_id", "project_path", "namespace_path", "sub"),
}


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,31}", text):
        raise ValueError("a name is up to 32 lower-case letters, digits and _ - characters")
    return text


def _key_set(value: object) -> object:
    try:
        jwks = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("must be a JWK Set, such as ${file:jwks.json}") from None
    parse_jwks(jwks)
    return jwks


Name = Annotated[str, AfterValidator(_name)]
GroupMapping = Annotated[dict[GroupName, Condition], Field(min_length=1)]


class ProviderSettings(OAuthClientSettings):
    issuer: SecureUrl
    groups: GroupMapping | None = None
    assertion_groups: GroupMapping | None = None
    name_claim: str | None = None
    recheck_after: Annotated[Seconds, Field(gt=0)] = 15 * MINUTE
    lapse_after: Annotated[Seconds, Field(gt=0, le=30 * DAY)] = 8 * HOUR

    @model_validator(mode="after")
    def _says_who_is_let_in(self) -> Self:
        if self.groups is None and (self.client_id or self.assertion_groups is None):
            raise ValueError(
                "needs `groups:`, which says who is let in, as in `groups: {staff: {groups: [engineering]}}`"
            )
        if self.groups and not self.client_id:
            raise ValueError("needs the `client_id:` that the provider gave mcpweir")
        if self.recheck_after >= self.lapse_after:
            raise MisplacedError(("lapse_after",), "must be longer than `recheck_after`")
        return self


class SignInSettings(Section):
    passwords: bool = True
    providers: dict[Name, ProviderSettings] = Field(default_factory=dict)
    admin_group: GroupName | None = None
    require_second_factor: list[Literal["admins", "approvers"]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not (self.passwords or any(each.client_id for each in self.providers.values())):
            raise MisplacedError(("passwords",), "leaves no way to sign in. Add a provider")
        names: dict[str, str] = {}
        for name, provider in self.providers.items():
            if names.setdefault(provider.issuer, name) != name:
                problem = f"is also the issuer of '{names[provider.issuer]}'. Keep one of the two"
                raise MisplacedError(("providers", name, "issuer"), problem)
        return self


class WorkloadSettings(Section):
    issuer: SecureUrl
    claims: Condition
    servers: Annotated[list[str], Field(min_length=1)]
    scopes: list[str] | None = None
    groups: list[GroupName] = Field(default_factory=list)
    audience: str | None = None
    jwks_uri: SecureUrl | None = None
    jwks: (
        Annotated[dict[str, Any], BeforeValidator(_key_set, json_schema_input_type=str | dict[str, Any])]
        | None
    ) = None

    @model_validator(mode="after")
    def _names_somebody(self) -> Self:
        if not any(
            name not in _SHARED_CLAIMS and all(value.strip("*") for value in values)
            for name, values in self.claims.items()
        ):
            raise MisplacedError(
                ("claims",), "would admit every workload of this issuer. Name yours, as by `sub`"
            )
        owners = _OWNER_CLAIMS.get(self.issuer, ())
        if owners and not any(
            name in owners and not any("*" in value.partition("/")[0] for value in values)
            for name, values in self.claims.items()
        ):
            raise MisplacedError(
                ("claims",), f"would admit strangers' projects. Name yours, as by `{owners[0]}`"
            )
        if self.jwks and self.jwks_uri:
            raise MisplacedError(("jwks",), "cannot be combined with `jwks_uri`. Keep one of the two")
        return self
