import pytest
from authlib.oauth2.rfc8414 import AuthorizationServerMetadata
from authlib.oidc.discovery import OpenIDProviderMetadata

from tests.support.deployment import claims_of, query_of

OAUTH, OPENID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
ORIGIN = {"Origin": "https://inspector.example"}


@pytest.mark.parametrize(
    ("path", "model"), [(OAUTH, AuthorizationServerMetadata), (OPENID, OpenIDProviderMetadata)]
)
def test_both_documents_pass_authlibs_validation(weir, path, model):
    document = weir.http.get(path).json()
    model(document).validate()
    assert document["code_challenge_methods_supported"] == ["S256"]
    assert document["authorization_response_iss_parameter_supported"] is True


def test_auth_method_none_is_listed_beside_client_documents(weir):
    document = weir.http.get(OAUTH).json()
    assert document["client_id_metadata_document_supported"] is True
    assert "none" in document["token_endpoint_auth_methods_supported"]


def test_issuer_is_one_plain_string_everywhere(deploy):
    weir = deploy(servers={"shop": {"upstream": "http://127.0.0.1:1/mcp"}})
    weir.configure(issuer=f"{weir.url.upper()}/")
    weir.start()
    flow = weir.flow(resource=None, scope="openid")
    tokens = flow.tokens()
    assert {
        weir.http.get(OAUTH).json()["issuer"],
        weir.http.get(OPENID).json()["issuer"],
        *weir.http.get("/.well-known/oauth-protected-resource/mcp/shop").json()["authorization_servers"],
        query_of(flow.decide())["iss"],
        query_of(flow.decide("deny"))["iss"],
        claims_of(tokens["access_token"])["iss"],
        claims_of(tokens["id_token"])["iss"],
    } == {weir.url}


def test_host_header_cannot_change_the_document(weir):
    spoofed = weir.http.get(OAUTH, headers={"Host": "evil.example", "X-Forwarded-Host": "evil.example"})
    assert spoofed.json() == weir.http.get(OAUTH).json()


def test_jwks_holds_only_public_keys(weir):
    keys = weir.http.get("/jwks.json").json()["keys"]
    assert {key["alg"] for key in keys} == {"ES256", "RS256"}
    assert {member for key in keys for member in key} == {
        "kty",
        "kid",
        "alg",
        "use",
        "crv",
        "x",
        "y",
        "n",
        "e",
    }


@pytest.mark.parametrize("path", [OAUTH, OPENID, "/jwks.json", "/token", "/register", "/revoke", "/userinfo"])
def test_browser_clients_get_cors(weir, path):
    asked = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "mcp-protocol-version",
    }
    preflight = weir.http.options(path, headers=ORIGIN | asked)
    assert preflight.is_success
    assert preflight.headers["access-control-allow-headers"] == "mcp-protocol-version"
    for response in (preflight, weir.http.get(path, headers=ORIGIN), weir.http.post(path, headers=ORIGIN)):
        assert response.headers["access-control-allow-origin"] == "*"
        assert "access-control-allow-credentials" not in response.headers


def test_authorize_has_no_cors(weir):
    for method in ("GET", "OPTIONS"):
        response = weir.browser.request(method, weir.flow().url, headers=ORIGIN)
        assert "access-control-allow-origin" not in response.headers


def test_ways_in_that_are_turned_off_are_not_offered(deploy, host):
    weir = deploy().start()
    registered = weir.client_id
    weir.restart(clients={"documents": False, "registration": False})
    document = weir.http.get(OAUTH).json()
    assert "registration_endpoint" not in document
    assert document["client_id_metadata_document_supported"] is False
    assert weir.register().status_code == 404
    assert weir.flow(client_id=host.client_document()).start().status_code == 400
    assert weir.flow(client_id=registered).start().status_code == 400
