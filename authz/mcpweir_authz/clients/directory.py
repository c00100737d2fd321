"""Find a client by its id: in the config, in the database, or at its URL."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from authlib.oauth2.rfc6749.errors import InvalidClientError
from cachetools import FIFOCache

from mcpweir_authz.clients.client import Client
from mcpweir_authz.clients.profile import document_url, profile_from_document
from mcpweir_authz.clients.remote_documents import RemoteDocuments
from mcpweir_authz.settings import ClientSettings
from mcpweir_authz.store import clients
from mcpweir_core.guarded_fetch import FetchError, GuardedFetcher
from mcpweir_core.storage.database import Database
from mcpweir_core.tokens.public_keys import PublicKey, fitting, parse_jwks
from mcpweir_core.tokens.trust import Trust
from mcpweir_core.urls import parse_http_url

_CACHED_CLIENTS = 2000
_KEY_REFETCH_SECONDS = 10


def invalid_client(description: str) -> InvalidClientError:
    return InvalidClientError(description, status_code=401)


class UnusableDocumentError(InvalidClientError):
    def __init__(self, client_id: str, what: str, cause: FetchError) -> None:
        super().__init__(f"The client's {what} cannot be used: {cause}.", status_code=401)
        self.client_id = client_id
        self.passing = cause.passing


class ClientDirectory:
    def __init__(
        self,
        settings: ClientSettings,
        database: Database,
        trust: Trust,
        fetcher: GuardedFetcher,
        workloads: Iterable[Client],
    ) -> None:
        self._workloads = {client.id: client for client in workloads}
        self._settings = settings
        self._database = database
        self._trust = trust
        self._stored: FIFOCache[str, tuple[int, Client]] = FIFOCache(_CACHED_CLIENTS)
        self._documents = RemoteDocuments("client", fetcher, database, self._from_document)
        self._key_sets = RemoteDocuments("jwks", fetcher, database, lambda jwks, _url: parse_jwks(jwks))
        self._pinned = {
            document["client_id"]: self._from_document(document, document["client_id"])
            for document in settings.pinned_documents
        }

    async def find(self, client_id: str, address: str) -> Client:
        """Call `Trust.catch_up` first: any change to a client moves the cursor, which empties the cache."""
        if ":" in client_id:
            return self._pinned.get(client_id) or await self._fetch(client_id, address)
        cursor = self._trust.cursor
        cached_at, client = self._stored.get(client_id, (None, None))
        if client is None or cached_at != cursor or (client.expires_at and client.expires_at <= time.time()):
            client = self._workloads.get(client_id) or await self._database.read(clients.find, client_id)
            if client is not None and client.origin == "registration":
                client = self._as_admitted(client)
            if client is None:
                raise invalid_client("The client is not known here. It may have to register again.")
            self._stored[client_id] = (cursor, client)
        return client

    async def keys_of(self, client: Client, kid: str | None, address: str) -> list[PublicKey]:
        """The keys that an assertion with this `kid` could be signed with."""
        url = client.profile.jwks_uri
        if url is None:
            return fitting(client.inline_keys, kid)
        if client.id not in self._pinned and not self._settings.admits_host(parse_http_url(url).host):
            raise invalid_client("The client's jwks_uri is in a domain that is not allowed here.")
        try:
            return fitting(await self._key_sets.get(url, address), kid) or fitting(
                await self._key_sets.get(url, address, max_age=_KEY_REFETCH_SECONDS), kid
            )
        except FetchError as error:
            raise UnusableDocumentError(client.id, "jwks_uri", error) from None

    async def keep_document(self, client: Client) -> None:
        await self._documents.keep(client.id)

    async def keep_keys(self, client: Client) -> None:
        if client.profile.jwks_uri:
            await self._key_sets.keep(client.profile.jwks_uri)

    async def _fetch(self, client_id: str, address: str) -> Client:
        if not self._settings.documents:
            raise invalid_client("Client ID metadata documents are turned off here.")
        try:
            host = document_url(client_id).host
        except ValueError as error:
            raise invalid_client(f"The client is not known here: {error}.") from None
        if not self._settings.admits_host(host):
            raise invalid_client(f"Clients from {host} are not allowed here.")
        try:
            return await self._documents.get(client_id, address)
        except FetchError as error:
            raise UnusableDocumentError(client_id, "metadata document", error) from None

    def _as_admitted(self, client: Client) -> Client | None:
        """The config may have become stricter since the client registered."""
        profile = self._settings.admitted(client.profile) if self._settings.registration else None
        return replace(client, profile=profile) if profile else None

    def _from_document(self, document: Any, url: str) -> Client:
        profile = profile_from_document(document, url, self._settings.private_uris)
        return Client(url, "document", self._settings.with_allowed_grants(profile))
