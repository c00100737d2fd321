"""Enterprise-managed authorization: the company's provider, and not the person, lets a client use a server.

This is the Identity Assertion JWT Authorization Grant (ID-JAG), as MCP's extension profiles it.
"""

import time

from authlib.oauth2.rfc6749.errors import InvalidScopeError

from mcpweir_authz.clients.directory import invalid_client
from mcpweir_authz.fleet import InvalidTargetError, Server
from mcpweir_authz.grants.jwt_bearer import JwtBearerGrant
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.providers.claims import auth_time_of
from mcpweir_authz.providers.remote_issuer import RejectedTokenError
from mcpweir_authz.settings import CLOCK_SLACK
from mcpweir_authz.store import clients, grants, head, identities, one_time
from mcpweir_authz.store.users import User
from mcpweir_core.durations import HOUR
from mcpweir_core.encoding import new_id
from mcpweir_core.tokens.trust import EVERYTHING, handle_of


class IdentityAssertionGrant(JwtBearerGrant):
    IS_FOR_IDENTITY_ASSERTIONS = True
    MAX_LIFETIME = HOUR

    async def prepare(self) -> None:
        if self.request.auth_method == "none":
            raise invalid_client("An identity assertion is for a client with a secret or a key.")
        self.require_grant_type()
        provider = self.server.providers.get(str(self.unverified().claims.get("iss")))
        if provider is None or provider.settings.assertion_groups is None:
            raise self.refusal("is from an issuer that is not trusted for identity assertions")
        self._provider = provider
        self._claims = await self.verified(
            provider.remote, self.our_names, "iat", "jti", "client_id", "resource"
        )
        if self._claims["client_id"] != self.request.client.id:  # section 5.1
            raise self.refusal("was issued to another client")
        try:
            self._person = provider.person(self._claims, provider.settings.assertion_groups)
        except RejectedTokenError as error:
            raise self.refusal(str(error)) from None

    def issue(self) -> TokenResponse:
        request, connection, claims, now = self.request, self.request.connection, self._claims, time.time()
        server = self._server()
        head.hold(connection)
        lasts = claims["exp"] - now + CLOCK_SLACK
        if not one_time.is_first_use(connection, "id-jag", (claims["iss"], claims["jti"]), lasts):
            raise self.refusal("was used before")
        # There is no refresh token, so the provider is asked again for each access token.
        expires_at = now + self.server.settings.access_lifetime
        user = identities.find_or_add(connection, self._provider, self._person)
        user = user._replace(groups=self._person.groups, vouched_until=expires_at)
        scopes, key = self._scopes(server, user), self.key_for(server)
        self._refuse_if_revoked(user, server)
        if "cnf" in claims and claims["cnf"] != {"jkt": key}:
            raise self.refusal("is bound to a key. Send a DPoP proof by that key")
        grant = grants.without_code(
            f"assertion:{new_id()}",
            user.id,
            request.client.id,
            server.canonical,
            scopes,
            auth_time_of(claims),
            expires_at,
            redeemed=True,
        )
        grants.add(connection, grant)
        clients.mark_used(connection, request.client, self.server.settings.refresh_lifetime)
        return self.server.minter.for_person(user, grant, server, scopes, request.sequence, key)

    def _refuse_if_revoked(self, user: User, server: Server) -> None:
        """A client could keep assertions in stock. Sequence numbers follow the clock, in microseconds."""
        handles = [
            handle_of("user", user.id),
            handle_of("client", self.request.client.id),
            handle_of("server", server.canonical),
            EVERYTHING,
        ]
        # `iat` is rounded down, so one from the very second of a revocation may be from before it.
        if self.server.access_tokens.trust.is_revoked(handles, int(self._claims["iat"] * 1_000_000)):
            raise self.refusal("was issued before a revocation. Get a new one")

    def _server(self) -> Server:
        fleet, named = self.server.fleet, self._claims["resource"]
        resources = [
            each for each in (named if isinstance(named, list) else [named]) if isinstance(each, str)
        ]
        among = self.request.client.profile.servers
        server = fleet.select(self.request.payload.resources or resources or [""], among)
        if not any(fleet.find(resource) is server for resource in resources):
            raise InvalidTargetError("The assertion is for another server.")
        return server

    def _scopes(self, server: Server, user: User) -> list[str]:
        profile, asserted = self.request.client.profile, self._claims.get("scope")
        permitted = server.scopes_for(user, profile.scopes)
        if permitted is None:
            raise self.refusal("is for a user in no group that may use this server")
        if (
            asserted is None
        ):  # the provider chose none, so the client gets no more than anyone who asks for none
            granted = list(profile.default_scopes or server.default_scopes)
        elif isinstance(asserted, str):
            granted = asserted.split()
        else:
            raise InvalidScopeError("The assertion's 'scope' must be a string.")
        return server.narrow(self.request.payload.scope, permitted.intersection(granted), granted)
