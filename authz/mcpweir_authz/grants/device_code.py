"""The device flow (RFC 8628), for a terminal with no browser."""

import time

from authlib.oauth2.base import OAuth2Error
from authlib.oauth2.rfc6749.errors import AccessDeniedError, InvalidGrantError
from authlib.oauth2.rfc8628 import AuthorizationPendingError, ExpiredTokenError, SlowDownError
from sqlalchemy import Connection

from mcpweir_authz.clients.profile import DEVICE_GRANT
from mcpweir_authz.grants import refresh_token
from mcpweir_authz.grants.base import ExtensionGrant, PersonGrant
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.store import devices, grants
from mcpweir_authz.store.devices import Device

_SLACK_SECONDS = 1  # a poll that was sent on time can follow one that arrived late


class DeviceGrant(PersonGrant, ExtensionGrant):
    GRANT_TYPE = DEVICE_GRANT

    async def prepare(self) -> None:
        """Apart from `issue`, since a refusal there would undo the note of this poll."""
        self.require_grant_type()
        if refusal := await self.server.store.database.write(self._poll):
            raise refusal

    def issue(self) -> TokenResponse:
        request, connection = self.request, self.request.connection
        device = self._device(connection)
        grant = grants.lock_by_code(connection, devices.grant_key(device))
        user = grant and self.user_of(grant)
        if not (grant and user):
            raise InvalidGrantError("The grant has been revoked.")
        devices.remove(connection, device)
        token = self.first_tokens(user, grant)
        if request.client.check_grant_type("refresh_token"):
            token["refresh_token"] = refresh_token.begin(connection, self.server, grant)
        return token

    def _poll(self, connection: Connection) -> OAuth2Error | None:
        """Section 3.5."""
        device, now = self._device(connection), time.time()
        if device.expires_at <= now:
            return ExpiredTokenError()
        if device.status != "waiting":
            return None if device.status == "allowed" else AccessDeniedError("The user declined.")
        if now - device.polled_at < devices.POLL_SECONDS - _SLACK_SECONDS:
            return SlowDownError()
        devices.change(connection, device, polled_at=now)
        return AuthorizationPendingError()

    def _device(self, connection: Connection) -> Device:
        device = devices.lock(connection, self.parameter("device_code"))
        if device is None or device.client_id != self.request.client.id:
            raise InvalidGrantError("The device_code is unknown, was used, or was issued to another client.")
        return device
