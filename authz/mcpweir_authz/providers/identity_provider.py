"""The company's OpenID provider, and what it says of a person (OpenID Connect Core section 3.1)."""

import logging
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcpweir_authz.providers import claims as conditions
from mcpweir_authz.providers.oauth_client import OAuthClient, Tokens
from mcpweir_authz.providers.remote_issuer import ProviderError, RejectedTokenError, RemoteIssuer, ask
from mcpweir_authz.providers.settings import ProviderSettings
from mcpweir_core.tokens import public_keys

log = logging.getLogger(__name__)

_NAME_CLAIMS = ("preferred_username", "email", "name")
_MAX_SUBJECT_LENGTH = 255  # section 2


class Person(NamedTuple):
    issuer: str
    subject: str
    name: str | None
    groups: list[str]


class IdentityProvider:
    def __init__(self, name: str, settings: ProviderSettings) -> None:
        self.name = name
        self.label = settings.label or name
        self.settings = settings
        self.remote = RemoteIssuer(settings.issuer)
        self.client = OAuthClient(settings, self.remote)

    async def scopes(self) -> list[str]:
        """With `offline_access` where it is offered, since only a refresh token lets us ask again."""
        if self.settings.scopes is not None:
            return list(dict.fromkeys(["openid", *self.settings.scopes]))
        offered = (await self.remote.metadata()).get("scopes_supported")
        wanted = ("profile", "email", "offline_access")
        return ["openid", *(scope for scope in wanted if isinstance(offered, list) and scope in offered)]

    async def verify(self, text: str | None, *required: str) -> dict[str, Any]:
        """An ID token or a logout token, which must be for us alone (section 3.1.3.7)."""
        try:
            token = public_keys.read_unverified(text or "")
        except ValueError:
            raise RejectedTokenError("is missing, or is not a JWT") from None
        claims, client_id = await self.remote.verify(token, "iat", *required), str(self.settings.client_id)
        if not public_keys.is_only_for(claims, [client_id]) or claims.get("azp", client_id) != client_id:
            raise RejectedTokenError("is for another client")
        return claims

    async def described(self, subject: str, claims: Mapping[str, Any], tokens: Tokens) -> Person:
        """Some providers put the claims in the ID token, and others give them only when asked."""
        mapping = self.settings.groups or {}
        needed = {name for condition in mapping.values() for name in condition}
        if any(conditions.lacks(claims, name) for name in needed) or not self._name_in(claims):
            is_optional = bool(conditions.groups_of(mapping, claims))
            user_info = await self._user_info(subject, tokens.access_token, is_optional)
            claims = conditions.completed(claims, user_info)
        if "groups" in needed and conditions.find(claims, "_claim_names.groups"):
            log.warning("%s left out a user's groups, as there are too many. Map roles instead", self.name)
        return self.person({**claims, "sub": subject}, mapping)

    def person(self, claims: Mapping[str, Any], mapping: Mapping[str, Mapping[str, list[str]]]) -> Person:
        subject = claims["sub"]
        if not is_subject(subject):
            raise RejectedTokenError("has no usable 'sub'")
        return Person(
            self.settings.issuer, subject, self._name_in(claims), conditions.groups_of(mapping, claims)
        )

    def next_recheck(self) -> float:
        return time.time() + self.settings.recheck_after

    def _name_in(self, claims: Mapping[str, Any]) -> str | None:
        names = [self.settings.name_claim] if self.settings.name_claim else _NAME_CLAIMS
        found = (conditions.find(claims, name) for name in names if conditions.is_vouched_for(claims, name))
        return next((each for each in found if isinstance(each, str) and each.strip()), None)

    async def _user_info(self, subject: str, access_token: str, is_optional: bool) -> Mapping[str, Any]:
        if "userinfo_endpoint" not in await self.remote.metadata():
            return {}
        url = await self.remote.endpoint("userinfo_endpoint")
        status, claims = await ask(url, headers={"Authorization": f"Bearer {access_token}"})
        if status == 200 and claims.get("sub") == subject:  # section 5.3.2
            return claims
        if is_optional and status in (401, 403):  # the token may be for another API of the provider
            return {}
        raise ProviderError(f"Its userinfo endpoint answered {status}, and not with this user")


def is_subject(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _MAX_SUBJECT_LENGTH and value.isprintable()
