"""The parts of mcpweir.yaml that belong to the authorization server."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from mcpweir_authz.clients.profile import (
    ASSERTION_GRANT,
    DEVICE_GRANT,
    Profile,
    document_url,
    profile_from_document,
)
from mcpweir_authz.clients.redirect_uris import (
    KNOWN_PRIVATE_URIS,
    check_private_uri,
    is_acceptable,
    is_on_device,
)
from mcpweir_authz.providers.settings import Name, SignInSettings, WorkloadSettings
from mcpweir_core.durations import DAY, HOUR, MINUTE, Seconds
from mcpweir_core.urls import canonical_issuer, parse_http_url
from mcpweir_core.yaml_file import MisplacedError, Section

MAX_ACCESS_LIFETIME = HOUR
CLOCK_SLACK = 5 * MINUTE
# After this long, every access token issued before now has expired on every clock.
TOKEN_HORIZON = MAX_ACCESS_LIFETIME + CLOCK_SLACK

Algorithm = Literal["ES256", "RS256"]


def _domain(text: str) -> str:
    domain = text.lower().removeprefix("*.").strip(".")
    if not re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*", domain):
        raise ValueError("must be an ASCII domain such as example.com, with no scheme, port or path")
    return domain


Domain = Annotated[str, AfterValidator(_domain)]


class TokenSettings(Section):
    algorithm: Annotated[Algorithm, BeforeValidator(lambda value: str(value).upper())] = "ES256"
    access_lifetime: Seconds = 5 * MINUTE
    refresh_idle: Annotated[Seconds, Field(gt=0)] = 7 * DAY
    refresh_lifetime: Annotated[Seconds, Field(gt=0)] = 30 * DAY
    refresh_grace: Annotated[Seconds, Field(le=5 * MINUTE)] = 30
    key_lifetime: Annotated[Seconds, Field(ge=DAY)] = 90 * DAY

    @field_validator("access_lifetime")
    @classmethod
    def _is_short(cls, seconds: int) -> int:
        if not 0 < seconds <= MAX_ACCESS_LIFETIME:
            raise ValueError("must be between 1s and 1h")
        return seconds


class ClientSettings(Section):
    documents: bool = True
    registration: bool = True
    device_flow: bool | None = None
    allow_domains: Annotated[list[Domain], Field(min_length=1)] | None = None
    deny_domains: list[Domain] = Field(default_factory=list)
    pinned_documents: list[dict[str, Any]] = Field(default_factory=list)
    private_redirect_uris: list[Annotated[str, AfterValidator(check_private_uri)]] = Field(
        default_factory=list
    )

    @property
    def private_uris(self) -> frozenset[str]:
        return KNOWN_PRIVATE_URIS.union(self.private_redirect_uris)

    def admits_host(self, host: str) -> bool:
        def is_within(domains: list[str]) -> bool:
            return any(f".{host.rstrip('.')}".endswith(f".{domain}") for domain in domains)

        return not is_within(self.deny_domains) and (
            self.allow_domains is None or is_within(self.allow_domains)
        )

    def admitted(self, registered: Profile) -> Profile | None:
        """Only the redirect URIs that are allowed, so that registering is no way around the domain lists."""
        uris = tuple(
            uri
            for uri in registered.redirect_uris
            if is_acceptable(uri, self.private_uris)
            and (is_on_device(uri) or self.admits_host(parse_http_url(uri).host))
        )
        profile = self.with_allowed_grants(registered.model_copy(update={"redirect_uris": uris}))
        return (
            profile if uris or not {DEVICE_GRANT, ASSERTION_GRANT}.isdisjoint(profile.grant_types) else None
        )

    def with_allowed_grants(self, profile: Profile) -> Profile:
        """The device flow hands tokens to a party in no domain, so a list of domains turns it off."""
        has_lists = self.allow_domains is not None or bool(self.deny_domains)
        if not has_lists if self.device_flow is None else self.device_flow:
            return profile
        return profile.model_copy(
            update={"grant_types": tuple(name for name in profile.grant_types if name != DEVICE_GRANT)}
        )

    @model_validator(mode="after")
    def _pins_are_documents(self) -> Self:
        for index, document in enumerate(self.pinned_documents):
            try:
                url = str(document.get("client_id"))
                document_url(url)
                profile_from_document(document, url, self.private_uris)
            except ValueError as error:
                raise MisplacedError(("pinned_documents", index), str(error)) from None
        return self


class IssuerSettings(Section):
    issuer: Annotated[str, AfterValidator(canonical_issuer)]
    name: str = "mcpweir"
    tokens: TokenSettings = TokenSettings()
    clients: ClientSettings = ClientSettings()
    sign_in: SignInSettings = SignInSettings()
    workloads: dict[Name, WorkloadSettings] = Field(default_factory=dict)
