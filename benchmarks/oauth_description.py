"""The OAuth endpoints and pages in OpenAPI. `live_values` puts a live value in place of each `$name`."""

from typing import Any

from mcpweir_authz.clients.assertions import ASSERTION_TYPE
from mcpweir_authz.clients.profile import ASSERTION_GRANT, DEVICE_GRANT, EXCHANGE_GRANT
from mcpweir_authz.grants.token_exchange import ACCESS_TYPE
from tests.support.deployment import BILLING, CALLBACK

Json = dict[str, Any]


def fields(free: str = "", **usual: str | list[str]) -> Json:
    """The usual ones make a good request. Those that are `free` are optional, and any text."""
    known = {
        name: {"type": "string", "enum": each if isinstance(each, list) else [each]}
        for name, each in usual.items()
    }
    optional = {name: {"type": "string"} for name in free.split()} | (CHANGE if "signed" in free else {})
    return {"type": "object", "properties": known | optional, "required": list(usual)}


def parameters(place: str, schema: Json) -> list[Json]:
    return [
        {"name": name, "in": place, "schema": each, "required": name in schema["required"]}
        for name, each in schema["properties"].items()
    ]


def get(query: Json | None = None, headers: Json | None = None) -> Json:
    return {"parameters": parameters("query", query or fields()) + parameters("header", headers or fields())}


def post(body: Json, headers: Json | None = None, kind: str = "x-www-form-urlencoded") -> Json:
    content = {f"application/{kind}": {"schema": body}}
    return get(headers=headers) | {"requestBody": {"required": True, "content": content}}


# One claim of whatever is signed for the request is replaced, so that the signature does not hide it.
CLAIMS = "iss sub aud exp iat nbf jti sid events resource scope groups client_id htm htu ath cnf act nonce"
ODD_JSON = ["null", "true", "-1", "1e300", '""', '"\\u0000"', '"\\ud800"', "[]", "[[]]", "{}", '{"a":{}}']
CHANGE = {"signed": {"enum": [f"{name}={value}" for name in CLAIMS.split() for value in ODD_JSON]}}

APP = {"client_id": "$app", "client_secret": "$secret"}
MACHINE = {"client_id": "$machine", "client_secret": "$machine_secret"}
PUBLIC = {"client_id": "$public"}
PROOF = {"properties": {"DPoP": {"type": "string", "enum": ["$proof"]}}, "required": []}
BEARER = fields(Authorization="$bearer")
FORM = {"csrf": "$form"}
DECISION = fields("scope", decision=["allow", "deny"], **FORM)
AUTHORIZE = fields(
    "scope state nonce prompt max_age login_hint id_token_hint response_mode dpop_jkt request_uri",
    response_type="code",
    redirect_uri=CALLBACK,
    resource=BILLING,
    code_challenge="a" * 43,
    code_challenge_method="S256",
    **PUBLIC,
)
GRANTS = {
    "client_credentials": ("client_credentials", MACHINE),
    "private_key_jwt": (
        "client_credentials",
        {"client_assertion_type": ASSERTION_TYPE, "client_assertion": "$client_assertion"},
    ),
    "code": (
        "authorization_code",
        {"code": "$code", "code_verifier": "$verifier", "redirect_uri": CALLBACK, **PUBLIC},
    ),
    "refresh": ("refresh_token", {"refresh_token": "$refresh", **PUBLIC}),
    "device": (DEVICE_GRANT, {"device_code": "$device_code", **APP}),
    "exchange": (EXCHANGE_GRANT, {"subject_token": "$access", "subject_token_type": ACCESS_TYPE, **MACHINE}),
    "identity_assertion": (ASSERTION_GRANT, {"assertion": "$identity", **APP}),
    "workload": (ASSERTION_GRANT, {"assertion": "$workload"}),
}
TEXTS = {"type": "array", "items": {"type": "string"}}
REGISTRATION = fields("client_name scope token_endpoint_auth_method id_token_signed_response_alg")
REGISTRATION["required"].append("redirect_uris")
REGISTRATION["properties"] |= {
    "redirect_uris": {"type": "array", "minItems": 1, "items": {"enum": [CALLBACK]}},
    "grant_types": TEXTS,
    "response_types": TEXTS,
    "dpop_bound_access_tokens": {"type": "boolean"},
    "jwks": {
        "properties": {"keys": {"type": "array", "items": fields("n e x y crv alg", kty=["EC", "RSA"])}}
    },
}
PLAIN = "/ /jwks.json /.well-known/oauth-authorization-server /.well-known/openid-configuration /approvals"
# What follows "~" only tells operations on one path apart.
PATHS = {
    **{path: {"get": get()} for path in PLAIN.split()},
    **{
        f"/token~{name}": {
            "post": post(fields("scope audience signed", grant_type=grant, resource=BILLING, **more), PROOF)
        }
        for name, (grant, more) in GRANTS.items()
    },
    "/register": {"post": post(REGISTRATION, kind="json")},
    "/revoke": {"post": post(fields("token_type_hint", token=["$access", "$refresh"], **PUBLIC))},
    "/introspect": {"post": post(fields("token_type_hint", token=["$access", "$refresh"], **MACHINE))},
    "/userinfo": {"get": get(headers=BEARER), "post": post(fields("access_token"), BEARER)},
    "/userinfo~dpop": {"get": get(fields("signed"), fields(Authorization="$bound", DPoP="$proof"))},
    "/revocations": {"get": get(fields("cursor", nonce="abc"))},
    "/device-authorization": {"post": post(fields("scope", resource=BILLING, **APP))},
    "/device": {"get": get(), "post": post(fields(user_code="$user_code", **FORM))},
    "/device/consent": {"post": post(DECISION)},
    "/authorize": {"get": get(AUTHORIZE), "post": post(AUTHORIZE)},
    "/consent": {"post": post(DECISION)},
    "/sign-in": {
        "get": get(fields("next")),
        "post": post(fields("next", username="$user", password="$password", **FORM)),
    },
    "/sign-in/corp": {"post": post(fields("next fresh", **FORM))},
    "/sign-in/corp/callback": {
        "get": get(fields("error error_description", state="$state", code="$idp_code", iss="$idp"))
    },
    "/sign-in/corp/logout": {"post": post(fields("signed", logout_token="$logout"))},
    "/sign-out": {"post": post(fields(**FORM))},
    "/second-factor": {"get": get(), "post": post(fields(code="$totp", password="$password", **FORM))},
    "/admin": {"get": get(fields("find"))},
    "/admin/revoke": {
        "get": get(fields(target="server", name="wiki")),
        "post": post(fields("target name", **FORM)),
    },
}


def description() -> Json:
    answers = {"responses": {"default": {"description": "Anything but a server error"}}}
    paths = {path: {verb: each | answers for verb, each in verbs.items()} for path, verbs in PATHS.items()}
    return {"openapi": "3.1.0", "info": {"title": "mcpweir", "version": "1"}, "paths": paths}
