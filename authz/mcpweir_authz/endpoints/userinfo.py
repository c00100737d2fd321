"""The UserInfo endpoint (OpenID Connect Core section 5.3)."""

from mcpweir_authz.minting import user_claims
from mcpweir_authz.store import users
from mcpweir_core.asgi import Headers, Receive, Response, Scope, json_response
from mcpweir_core.storage.database import Database
from mcpweir_core.tokens.access_tokens import AccessTokens, InvalidTokenError
from mcpweir_core.tokens.bearer import bearer_token, challenge


class UserInfoEndpoint:
    def __init__(self, tokens: AccessTokens, database: Database) -> None:
        self._tokens = tokens
        self._database = database

    async def __call__(self, _scope: Scope, headers: Headers, _receive: Receive) -> Response:
        text = bearer_token(headers)
        if text is None:
            return challenge(401, None, "Send an access token in the Authorization header.", realm="mcpweir")
        try:
            caller = (await self._tokens.verify(text, None)).caller
        except InvalidTokenError as error:
            return challenge(401, "invalid_token", str(error))
        if "openid" not in caller.scopes:
            return challenge(403, "insufficient_scope", "The token lacks the openid scope.", scope="openid")
        user = await self._database.read(users.find, caller.id)
        if user is None:
            return challenge(401, "invalid_token", "The token has been revoked.")
        return json_response(200, user_claims(user, caller.scopes))
