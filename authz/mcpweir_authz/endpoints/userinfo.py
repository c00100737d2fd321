"""The UserInfo endpoint (OpenID Connect Core section 5.3)."""

from mcpweir_authz.endpoints.discovery import USERINFO_PATH
from mcpweir_authz.minting import user_claims
from mcpweir_authz.store import one_time, users
from mcpweir_core.asgi import Headers, Receive, Response, Scope, json_response
from mcpweir_core.storage.database import Database
from mcpweir_core.tokens.access_tokens import AccessTokens, InvalidTokenError
from mcpweir_core.tokens.bearer import DPOP, challenge, check_possession, key_of, presented_in, refusal_of
from mcpweir_core.tokens.dpop import InvalidProofError


class UserInfoEndpoint:
    def __init__(self, tokens: AccessTokens, database: Database) -> None:
        self._tokens = tokens
        self._database = database

    async def __call__(self, scope: Scope, headers: Headers, _receive: Receive) -> Response:
        presented = presented_in(headers)
        if presented is None:
            return challenge(401, None, "Send an access token in the Authorization header.", realm="mcpweir")
        try:
            caller = (await self._tokens.verify(presented.token, None)).caller
            if presented.scheme == DPOP or key_of(caller):
                urls = [self._tokens.trust.issuer + USERINFO_PATH]
                await self._database.write(
                    one_time.spend_proof, check_possession(presented, caller, scope["method"], urls)
                )
        except (InvalidTokenError, InvalidProofError) as error:
            return refusal_of(error, presented.scheme)
        if "openid" not in caller.scopes:
            return challenge(
                403,
                "insufficient_scope",
                "The token lacks the openid scope.",
                [presented.scheme],
                scope="openid",
            )
        user = await self._database.read(users.find, caller.id)
        if user is None:
            return refusal_of(InvalidTokenError("The token has been revoked."), presented.scheme)
        return json_response(200, user_claims(user, caller.scopes))
