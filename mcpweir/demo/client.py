"""The official SDK's client, set up to sign in through OAuth."""

import contextlib
from collections.abc import AsyncIterator, Callable

import httpx2
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthToken,
)
from pydantic import AnyUrl

REDIRECT_URI = "http://127.0.0.1/callback"


class MemoryStorage:
    def __init__(self) -> None:
        self.tokens: OAuthToken | None = None
        self.client_info: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client_info

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client_info = client_info


def sign_in_provider(
    url: str, storage: MemoryStorage, visit: Callable[[str], str], document_url: str | None = None
) -> OAuthClientProvider:
    """`visit` takes the authorization URL through a browser, and returns the URL that it was sent back to."""
    returned_to: list[str] = []

    async def open_browser(authorization_url: str) -> None:
        returned_to.append(visit(authorization_url))

    async def read_callback() -> AuthorizationCodeResult:
        return AuthorizationCodeResult.model_validate(dict(httpx2.URL(returned_to.pop()).params))

    metadata = OAuthClientMetadata(
        client_name="Demo client",
        redirect_uris=[AnyUrl(REDIRECT_URI)],
        token_endpoint_auth_method="none",  # nosec B106
    )
    return OAuthClientProvider(url, metadata, storage, open_browser, read_callback, document_url)


@contextlib.asynccontextmanager
async def connect(url: str, auth: httpx2.Auth, mode: str = "auto") -> AsyncIterator[Client]:
    async with (
        httpx2.AsyncClient(auth=auth, trust_env=False, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client
