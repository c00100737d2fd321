import pytest

from tests.support.mcp_requests import mcp_request, message

METADATA = "/.well-known/oauth-protected-resource"


def test_challenge_leads_to_metadata_for_this_path(gateway, upstream):
    weir, response = gateway.weir, gateway.call("echo", {"Authorization": None})
    assert response.status_code == 401
    assert response.headers["www-authenticate"] == (
        f'Bearer resource_metadata="{weir.url}{METADATA}/mcp/shop", scope="use"'
    )
    for name in ("shop", "down"):
        assert weir.http.get(f"{METADATA}/mcp/{name}").json()["resource"] == f"{weir.url}/mcp/{name}"
    assert weir.http.get(f"{METADATA}/mcp/other").status_code == 404
    assert upstream.received == []


def test_token_must_be_in_the_header_and_for_this_server(gateway, upstream):
    for token in ("junk", gateway.token_for("down"), f"{gateway.token}, Bearer {gateway.token}"):
        response = gateway.call("echo", {"Authorization": f"Bearer {token}"})
        assert (response.status_code, 'error="invalid_token"' in response.headers["www-authenticate"]) == (
            401,
            True,
        )
    request = mcp_request(None, message("tools/list"))
    assert (
        gateway.weir.http.post("/mcp/shop", params={"access_token": gateway.token}, **request).status_code
        == 401
    )
    assert upstream.received == []


def test_upstream_gets_its_own_credential_and_nothing_of_the_clients(gateway, upstream):
    extra = {
        "Cookie": "a=b",
        "X-Api-Key": "forged",
        "X-User": "root",
        "Mcp-Param-Unknown": "x",
        "Mcp-Session-Id": "s",
    }
    assert gateway.call("echo", extra | {"Authorization": f"bearer {gateway.token}"}).status_code == 200
    headers = upstream.received[0]["headers"]
    assert headers["x-api-key"] == "own"
    assert not {"authorization", "cookie", "x-user", "mcp-param-unknown", "mcp-session-id"} & set(headers)


def test_configured_origin_gets_cors_with_the_challenge_exposed(gateway):
    origin = {"Origin": "http://localhost:6274"}
    preflight = gateway.weir.http.options(
        "/mcp/shop", headers=origin | {"Access-Control-Request-Headers": "mcp-name"}
    )
    assert (preflight.is_success, preflight.headers["access-control-allow-headers"]) == (True, "mcp-name")
    for response in (
        preflight,
        gateway.call("echo", origin),
        gateway.call("echo", origin | {"Authorization": None}),
    ):
        assert response.headers["access-control-allow-origin"] == origin["Origin"]
        assert "WWW-Authenticate" in response.headers["access-control-expose-headers"]


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "http://localhost:6275"])
def test_other_origin_is_forbidden(gateway, upstream, origin):
    response = gateway.call("echo", {"Origin": origin})
    assert (response.status_code, "access-control-allow-origin" in response.headers) == (403, False)
    assert upstream.received == []


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_only_post_is_allowed(gateway, method):
    headers = {"Authorization": f"Bearer {gateway.token}"}
    assert gateway.weir.http.request(method, "/mcp/shop", headers=headers).status_code == 405
