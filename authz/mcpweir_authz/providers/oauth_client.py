"""mcpweir as a client of another authorization server: the code flow with PKCE, refresh and revocation."""

import base64
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from yarl import URL

from mcpweir_authz.providers.client_settings import OAuthClientSettings
from mcpweir_authz.providers.remote_issuer import ProviderError, RemoteIssuer, ask
from mcpweir_core.text import visible

# GitHub and Slack have codes of their own.
_ENDED = frozenset(
    {
        "invalid_grant",
        "interaction_required",
        "login_required",
        "consent_required",
        "access_denied",
        "bad_refresh_token",
        "bad_verification_code",
        "invalid_refresh_token",
    }
)


class GrantEndedError(Exception):
    """The provider says that this code or refresh token is no good."""


@dataclass(frozen=True)
class Tokens:
    access_token: str = field(repr=False)
    refresh_token: str | None = field(repr=False)
    expires_at: float | None
    id_token: str | None = field(default=None, repr=False)


class OAuthClient:
    def __init__(
        self, settings: OAuthClientSettings, remote: RemoteIssuer, resource: str | None = None
    ) -> None:
        self.remote = remote
        self._settings = settings
        self._resource = {"resource": resource} if resource else {}

    async def authorization_url(
        self, redirect_uri: str, state: str, verifier: str, scopes: Sequence[str], **more: str
    ) -> str:
        parameters = {
            **self._settings.parameters,
            **self._resource,
            **more,
            **({"scope": " ".join(scopes)} if scopes else {}),
            "response_type": "code",
            "client_id": str(self._settings.client_id),
            "redirect_uri": redirect_uri,
            "state": state,
            "code_challenge": create_s256_code_challenge(verifier),
            "code_challenge_method": "S256",
        }
        return str(URL(await self.remote.endpoint("authorization_endpoint")).update_query(parameters))

    async def redeem(self, answer: Mapping[str, str], redirect_uri: str, verifier: str) -> Tokens:
        """`answer` is the query with which the browser came back."""
        names_itself = (await self.remote.metadata()).get("authorization_response_iss_parameter_supported")
        # RFC 9207 section 2.4.
        if (
            self.remote.issuer
            and (names_itself or "iss" in answer)
            and answer.get("iss") != self.remote.issuer
        ):
            raise GrantEndedError("The answer is from another issuer.")
        if "code" not in answer:
            raise GrantEndedError(f"The provider answered '{visible(answer.get('error', 'nothing'), 40)}'.")
        return await self._tokens(
            grant_type="authorization_code",
            code=answer["code"],
            redirect_uri=redirect_uri,
            code_verifier=verifier,
        )

    async def refresh(self, refresh_token: str) -> Tokens:
        return await self._tokens(grant_type="refresh_token", refresh_token=refresh_token)

    async def revoke(self, tokens: Tokens) -> bool:
        """RFC 7009. False if the provider offers no way to."""
        if "revocation_endpoint" not in await self.remote.metadata():
            return False
        for kind in ("refresh_token", "access_token"):
            if token := getattr(tokens, kind):
                status, answer = await self._post("revocation_endpoint", token=token, token_type_hint=kind)
                # Google answers `invalid_token` for one that has already ended.
                if status >= 300 and answer.get("error") not in ("unsupported_token_type", "invalid_token"):
                    raise _unexpected("revocation", status, answer)
        return True

    async def _tokens(self, **form: str) -> Tokens:
        asked_at = time.time()
        status, answer = await self._post("token_endpoint", **form, **self._resource)
        if status < 500 and str(answer.get("error")) in _ENDED:
            raise GrantEndedError(f"The provider answered '{answer['error']}'.")
        access_token, lifetime = answer.get("access_token"), str(answer.get("expires_in"))
        if not (status == 200 and _is_token(access_token)):
            raise _unexpected("token", status, answer)
        return Tokens(
            str(access_token),
            answer["refresh_token"] if _is_token(answer.get("refresh_token")) else form.get("refresh_token"),
            asked_at + int(lifetime) if lifetime.isdecimal() and 0 < int(lifetime[:12]) < 10**11 else None,
            answer["id_token"] if _is_token(answer.get("id_token")) else None,
        )

    async def _post(self, endpoint: str, **form: str) -> tuple[int, dict[str, Any]]:
        settings, headers = self._settings, {}
        offered = (await self.remote.metadata()).get("token_endpoint_auth_methods_supported")
        only_post = isinstance(offered, list) and "client_secret_basic" not in offered
        method = settings.auth_method or ("client_secret_post" if only_post else "client_secret_basic")
        if settings.client_secret and method == "client_secret_basic":
            # RFC 6749 section 2.3.1.
            pair = f"{quote(str(settings.client_id), safe='')}:{quote(settings.client_secret, safe='')}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        else:
            form["client_id"] = str(settings.client_id)
            form |= {"client_secret": settings.client_secret} if settings.client_secret else {}
        return await ask(await self.remote.endpoint(endpoint), form, headers)


def _is_token(value: object) -> bool:
    """It goes into a header."""
    return isinstance(value, str) and value.isascii() and value.isprintable() and 0 < len(value) <= 32 * 1024


def _unexpected(endpoint: str, status: int, answer: Mapping[str, Any]) -> ProviderError:
    return ProviderError(
        f"Its {endpoint} endpoint answered {status} {visible(str(answer.get('error', '')), 40)}"
    )
