"""Where a device asks for a code to show its user (RFC 8628 section 3.1)."""

from authlib.oauth2.rfc6749.errors import InvalidRequestError, UnauthorizedClientError
from sqlalchemy import Connection

from mcpweir_authz.clients.profile import DEVICE_GRANT
from mcpweir_authz.endpoints.client_requests import ClientRequests
from mcpweir_authz.endpoints.discovery import VERIFICATION_PATH
from mcpweir_authz.oauth import OAuthServer
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.store import devices
from mcpweir_core.asgi import Headers, Receive, Response, Scope, json_response
from mcpweir_core.encoding import new_secret
from mcpweir_core.storage import counters

PER_ADDRESS = counters.Limit(100, devices.LIFETIME)
_MAX_SCOPE_LENGTH = 4096


class DeviceAuthorization:
    def __init__(self, server: OAuthServer, requests: ClientRequests) -> None:
        self._server = server
        self._requests = requests

    async def __call__(self, scope: Scope, headers: Headers, receive: Receive) -> Response:
        request, store = await self._requests.read(scope, headers, receive), self._server.store
        client, device_code = request.client, new_secret("mwd_")
        if not client.check_grant_type(DEVICE_GRANT):
            raise UnauthorizedClientError("The client may not use the device flow.")
        if len(request.payload.scope or "") > _MAX_SCOPE_LENGTH:
            raise InvalidRequestError(f"The 'scope' exceeds the limit of {_MAX_SCOPE_LENGTH} characters.")
        server = self._server.fleet.select(request.payload.resources, client.profile.servers)

        def add(connection: Connection) -> str:
            counters.take(connection, f"device:{address_of(scope)}", PER_ADDRESS)
            return devices.add(
                connection,
                store,
                device_code,
                client_id=client.id,
                resource=server.canonical,
                scope=request.payload.scope,
                address=(scope.get("client") or ("unknown",))[0],
            )

        # No `verification_uri_complete`: a link that needs no typing is what phishing sends (section 5.4).
        answer = {
            "device_code": device_code,
            "user_code": await store.database.write(add),
            "verification_uri": self._server.issuer + VERIFICATION_PATH,
            "expires_in": devices.LIFETIME,
            "interval": devices.POLL_SECONDS,
        }
        return json_response(200, answer)
