"""The discovery document (RFC 8414 and OpenID Connect Discovery) and the JWK Set."""

from typing import Any, get_args

from mcpweir_authz.clients.profile import (
    ASSERTION_GRANT,
    AUTH_METHODS,
    DEVICE_GRANT,
    EXCHANGE_GRANT,
    INTERACTIVE_GRANTS,
)
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.fleet import IDENTITY_SCOPES, Fleet
from mcpweir_authz.settings import Algorithm, ClientSettings
from mcpweir_core import strict_json
from mcpweir_core.asgi import JSON, Headers, Receive, Response, Scope
from mcpweir_core.tokens import public_keys
from mcpweir_core.tokens.feed_format import FEED_PATH, JWKS_PATH

DISCOVERY_PATHS = ("/.well-known/oauth-authorization-server", "/.well-known/openid-configuration")
AUTHORIZE_PATH = "/authorize"
GRANT_PATH = "/token"
REVOKE_PATH = "/revoke"
INTROSPECT_PATH = "/introspect"
REGISTER_PATH = "/register"
USERINFO_PATH = "/userinfo"
DEVICE_PATH = "/device-authorization"
VERIFICATION_PATH = "/device"
SIGN_IN_PATH = "/sign-in"


class Discovery:
    def __init__(self, trust: DatabaseTrust, fleet: Fleet, clients: ClientSettings) -> None:
        self._trust = trust
        self._document = strict_json.dumps(_document(trust.issuer, fleet, clients))

    async def document(self, _scope: Scope, _headers: Headers, _receive: Receive) -> Response:
        return Response(200, [JSON, (b"cache-control", b"max-age=300")], self._document)

    async def jwks(self, _scope: Scope, _headers: Headers, _receive: Receive) -> Response:
        await self._trust.catch_up()
        keys = [signer.jwk for signer in self._trust.signers.values()]
        # A shared cache must not keep a revoked key alive.
        return Response(200, [JSON, (b"cache-control", b"no-cache")], strict_json.dumps({"keys": keys}))


def _document(issuer: str, fleet: Fleet, clients: ClientSettings) -> dict[str, Any]:
    scopes = sorted({scope for server in fleet.servers.values() for scope in server.access.scopes})
    document = {
        "issuer": issuer,
        "authorization_endpoint": issuer + AUTHORIZE_PATH,
        "token_endpoint": issuer + GRANT_PATH,
        "revocation_endpoint": issuer + REVOKE_PATH,
        "introspection_endpoint": issuer + INTROSPECT_PATH,
        "userinfo_endpoint": issuer + USERINFO_PATH,
        "device_authorization_endpoint": issuer + DEVICE_PATH,
        "jwks_uri": issuer + JWKS_PATH,
        "revocation_feed_endpoint": issuer + FEED_PATH,
        "scopes_supported": [*IDENTITY_SCOPES, *scopes],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": [
            *INTERACTIVE_GRANTS,
            "client_credentials",
            DEVICE_GRANT,
            EXCHANGE_GRANT,
            ASSERTION_GRANT,
        ],
        "authorization_grant_profiles_supported": ["urn:ietf:params:oauth:grant-profile:id-jag"],
        "dpop_signing_alg_values_supported": public_keys.ALGORITHMS,
        "code_challenge_methods_supported": ["S256"],
        "prompt_values_supported": ["none", "login", "consent", "select_account"],
        "subject_types_supported": ["public"],
        "claims_supported": ["iss", "sub", "aud", "auth_time", "preferred_username", "groups"],
        "id_token_signing_alg_values_supported": get_args(Algorithm),
        "request_uri_parameter_supported": False,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": clients.documents or bool(clients.pinned_documents),
    }
    for name in ("token", "revocation", "introspection"):
        methods = [method for method in AUTH_METHODS if (name, method) != ("introspection", "none")]
        document[f"{name}_endpoint_auth_methods_supported"] = methods
        document[f"{name}_endpoint_auth_signing_alg_values_supported"] = public_keys.ALGORITHMS
    if clients.registration:
        document["registration_endpoint"] = issuer + REGISTER_PATH
    return document
