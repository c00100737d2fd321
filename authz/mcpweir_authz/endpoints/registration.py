"""Dynamic client registration (RFC 7591), for clients that predate metadata documents."""

import time
from typing import Any

from authlib.oauth2.base import OAuth2Error
from sqlalchemy import Connection

from mcpweir_authz.clients.client import Client, new_client_secret
from mcpweir_authz.clients.profile import (
    MAX_METADATA_BYTES,
    SECRET_METHODS,
    NoRedirectUriError,
    Profile,
    profile_from_registration,
)
from mcpweir_authz.forms import read_typed_body
from mcpweir_authz.rate_limit import Turns, address_of
from mcpweir_authz.settings import ClientSettings
from mcpweir_authz.store import clients
from mcpweir_core import strict_json
from mcpweir_core.asgi import Headers, Receive, Response, Scope, json_response
from mcpweir_core.durations import MINUTE
from mcpweir_core.encoding import new_id
from mcpweir_core.storage import counters
from mcpweir_core.storage.database import Database

PER_ADDRESS = counters.Limit(100, 10 * MINUTE)


class RegistrationEndpoint:
    def __init__(self, settings: ClientSettings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._turns = Turns()

    async def __call__(self, scope: Scope, headers: Headers, receive: Receive) -> Response:
        body = await read_typed_body(headers, receive, b"application/json")
        async with self._turns.of(address := address_of(scope)):
            return await self._admit(self._profile(body), address)

    async def _admit(self, profile: Profile, address: str) -> Response:
        secret, secret_hash = (
            new_client_secret() if profile.auth_methods[0] in SECRET_METHODS else (None, None)
        )
        client_id = clients.REGISTERED_PREFIX + new_id()
        client = Client(
            client_id, "registration", profile, secret_hash, time.time() + clients.UNUSED_LIFETIME
        )
        await self._database.write(_register, client, address)
        return json_response(201, _registered_metadata(client, secret))

    def _profile(self, body: bytes) -> Profile:
        try:
            request = strict_json.loads(body)
        except ValueError:
            raise OAuth2Error("The body is not strict JSON.", error="invalid_client_metadata") from None
        try:
            profile = profile_from_registration(request, self._settings.private_uris)
        except ValueError as error:
            code = (
                "invalid_redirect_uri" if isinstance(error, NoRedirectUriError) else "invalid_client_metadata"
            )
            raise OAuth2Error(f"The client cannot be registered: {error}.", error=code) from None
        if len(profile.model_dump_json()) > MAX_METADATA_BYTES:
            raise OAuth2Error("The metadata exceeds the limit of 16 KiB.", error="invalid_client_metadata")
        admitted = self._settings.admitted(profile)
        if admitted is None:
            raise OAuth2Error(
                "No redirect URI is in a domain that is allowed here.", error="invalid_redirect_uri"
            )
        return admitted


def _register(connection: Connection, client: Client, address: str) -> None:
    counters.take(connection, f"register:{address}", PER_ADDRESS)
    clients.register(connection, client)


def _registered_metadata(client: Client, secret: str | None) -> dict[str, Any]:
    profile = client.profile
    metadata = {
        "client_id": client.id,
        "client_id_issued_at": int(time.time()),
        "client_secret": secret,
        "client_secret_expires_at": 0 if secret else None,
        "client_name": profile.name or None,
        "redirect_uris": profile.redirect_uris,
        "grant_types": profile.grant_types,
        "response_types": ["code"] if profile.redirect_uris else [],
        "dpop_bound_access_tokens": profile.requires_dpop or None,
        "token_endpoint_auth_method": profile.auth_methods[0],
        "id_token_signed_response_alg": profile.id_token_algorithm,
        "jwks": profile.jwks,
        "jwks_uri": profile.jwks_uri,
    }
    return {name: value for name, value in metadata.items() if value is not None}
