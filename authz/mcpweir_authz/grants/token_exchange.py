"""Token exchange (RFC 8693): a token for a sub-agent, which can do no more and lives no longer."""

from authlib.oauth2.rfc6749.errors import InvalidRequestError, InvalidScopeError

from mcpweir_authz.clients.profile import EXCHANGE_GRANT
from mcpweir_authz.fleet import InvalidTargetError, Server
from mcpweir_authz.grants.base import ExtensionGrant
from mcpweir_authz.minting import TokenResponse
from mcpweir_core.tokens.access_tokens import MACHINE_PREFIX, InvalidTokenError, VerifiedToken
from mcpweir_core.tokens.bearer import key_of

ACCESS_TYPE = "urn:ietf:params:oauth:token-type:access_token"
MAX_ACTORS = 8

_TYPES = (ACCESS_TYPE, "urn:ietf:params:oauth:token-type:jwt")


class ExchangeGrant(ExtensionGrant):
    GRANT_TYPE = EXCHANGE_GRANT
    USES_DATABASE = False

    async def prepare(self) -> None:
        form = self.request.form
        if form.get("requested_token_type", ACCESS_TYPE) not in _TYPES:
            raise InvalidRequestError(f"The 'requested_token_type' must be {ACCESS_TYPE}.")
        self._parent = await self._verified("subject_token")
        has_actor = "actor_token" in form or "actor_token_type" in form
        self._actor = await self._verified("actor_token") if has_actor else None

    def issue(self) -> TokenResponse:
        parent, actor, client = self._parent, self._actor, self.request.client
        server = self._server()
        if len(parent.caller.actors) >= MAX_ACTORS:
            raise InvalidRequestError(f"The chain of actors exceeds the limit of {MAX_ACTORS}.")
        if actor and (actor.caller.kind != "machine" or actor.caller.actors):
            raise InvalidRequestError("The 'actor_token' must be a machine's own token.")
        if actor and actor.resource != parent.resource:
            raise InvalidRequestError("The 'actor_token' is for another server.")
        key = self.key_for(server)
        if key_of(parent.caller) not in (None, key):  # or an exchange would free a stolen token of its key
            raise InvalidRequestError("The 'subject_token' is bound to a key. Send a DPoP proof by that key.")
        token = self.server.minter.for_delegate(
            parent,
            actor,
            client.id,
            server,
            self._scopes(),
            self.request.sequence,
            (actor and key_of(actor.caller)) or key,
        )
        token["issued_token_type"] = ACCESS_TYPE
        return token

    def _server(self) -> Server:
        request, fleet, caller = self.request, self.server.fleet, self._parent.caller
        server, client = fleet.find(self._parent.resource), request.client
        if server is None:
            raise InvalidRequestError("The 'subject_token' is not for a registered server.")
        is_holder = (
            caller.actors[0] == MACHINE_PREFIX + client.id if caller.actors else caller.client_id == client.id
        )
        is_its_machine = (
            client.check_grant_type("client_credentials")
            and server.name in (client.profile.servers or ())
            and server.permitted_scopes(client.profile.groups, None) is not None
        )
        if not (is_holder or is_its_machine):
            raise InvalidRequestError(
                "Only its holder, or a machine that was added for its server, may exchange a token."
            )
        named = [*request.payload.resources, *filter(None, [request.form.get("audience")])]
        if any((fleet.servers.get(name) or fleet.find(name)) is not server for name in named):
            raise InvalidTargetError("An exchange keeps the server of the 'subject_token'.")
        return server

    def _scopes(self) -> list[str]:
        """What the parent has, within what the actor and the client may have."""
        ceilings = (self._actor and self._actor.caller.scopes, self.request.client.profile.scopes)
        server = self._server()
        held = [
            scope
            for scope in self._parent.caller.scopes
            if scope in server.access.scopes and all(each is None or scope in each for each in ceilings)
        ]
        asked = self.request.payload.scope
        if asked is None:
            return held
        if not set(held).issuperset(asked.split()):
            raise InvalidScopeError("An exchange can only take scopes away.")
        return [scope for scope in held if scope in asked.split()]

    async def _verified(self, name: str) -> VerifiedToken:
        if self.parameter(f"{name}_type") not in _TYPES:
            raise InvalidRequestError(f"The '{name}_type' must be {ACCESS_TYPE}.")
        try:
            return await self.server.access_tokens.verify(self.parameter(name), None)
        except InvalidTokenError as error:  # section 2.2.2
            raise InvalidRequestError(f"The '{name}' cannot be used. {error}") from None
