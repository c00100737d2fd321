import asyncio
import contextlib

import pytest

from mcpweir import InvalidTokenError, Verifier
from tests.gateway.conftest import only
from tests.support.deployment import claims_of, error_of
from tests.support.raw_client import RawClient

METADATA = "/.well-known/oauth-protected-resource"


def echo(client, headers):
    return client.post(client.body("tools/call", name="echo"), headers)


@only(server="modern")
def test_challenge_leads_to_metadata_for_this_path(weir, client, upstream):
    response = echo(client, {"Authorization": None})
    assert response.status_code == 401
    assert response.headers["www-authenticate"] == (
        f'Bearer resource_metadata="{weir.url}{METADATA}/mcp/modern", scope="use"'
    )
    for name in ("modern", "down"):
        assert weir.http.get(f"{METADATA}/mcp/{name}").json()["resource"] == f"{weir.url}/mcp/{name}"
    assert weir.http.get(f"{METADATA}/mcp/other").status_code == 404
    assert upstream.received == []


@only(server="modern")
def test_token_must_be_in_the_header_and_for_this_server(weir, client, upstream):
    for token in ("junk", weir.staff_token("down"), f"{client.token}, Bearer {client.token}"):
        response = echo(client, {"Authorization": f"Bearer {token}"})
        assert (response.status_code, "invalid_token" in response.headers["www-authenticate"]) == (401, True)
    client.url += f"?access_token={client.token}"
    assert echo(client, {"Authorization": None}).status_code == 401
    assert upstream.received == []


def test_upstream_gets_its_own_credential_and_nothing_of_the_clients(client, upstream):
    extra = {"Cookie": "a=b", "X-Api-Key": "forged", "X-User": "root", "Mcp-Param-Unknown": "x"}
    assert echo(client, extra | {"Authorization": f"bearer {client.token}"}).status_code == 200
    headers = upstream.received[0]["headers"]
    assert headers["x-api-key"] == "own"
    assert not {"authorization", "cookie", "x-user", "mcp-param-unknown"} & set(headers)
    assert headers.get("mcp-session-id", "none") != client.session


@only(client="modern")
def test_minted_token_names_the_user_and_opens_nothing_else(deploy, upstream):
    weir = deploy(servers={"shop": {"upstream": upstream.url, "mint_token": True}}).start()
    own = weir.gateway_token("shop", weir.user, scope="openid")
    RawClient(f"{weir.url}/mcp/shop", own).call("echo")
    minted = upstream.received[0]["headers"]["authorization"].removeprefix("Bearer ")
    assert (minted != own, claims_of(minted)["aud"], claims_of(minted)["scope"]) == (True, upstream.url, "")
    assert echo(RawClient(f"{weir.url}/mcp/shop", minted), {}).status_code == 401
    machine = weir.add_client("--server=shop")
    assert error_of(weir.machine_token(machine, resource=upstream.url)) == (400, "invalid_target")
    assert "echo" in weir.command("pin")

    async def verify():
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((verifier := Verifier(issuer=weir.issuer, resource=upstream.url)).close)
            return await verifier.verify(minted)

    assert asyncio.run(verify()).name == weir.user
    weir.command("revoke", "--user", weir.user)
    with pytest.raises(InvalidTokenError):
        asyncio.run(verify())


@only(server="modern")
def test_configured_origin_gets_cors_with_the_challenge_exposed(weir, client):
    origin = {"Origin": "http://localhost:6274"}
    preflight = weir.http.options(client.url, headers=origin | {"Access-Control-Request-Headers": "mcp-name"})
    assert (preflight.is_success, preflight.headers["access-control-allow-headers"]) == (True, "mcp-name")
    for response in (preflight, echo(client, origin), echo(client, origin | {"Authorization": None})):
        assert response.headers["access-control-allow-origin"] == origin["Origin"]
        assert "WWW-Authenticate" in response.headers["access-control-expose-headers"]


@only(server="modern")
def test_other_origin_is_forbidden(client, upstream):
    for origin in ["https://evil.example", "null", "http://localhost:6275"]:
        response = echo(client, {"Origin": origin})
        assert (response.status_code, "access-control-allow-origin" in response.headers) == (403, False)
    assert upstream.received == []


@only("modern", "modern")
def test_without_a_session_only_post_is_allowed(client):
    for method in ("GET", "DELETE"):
        with client.verb(method) as response:
            assert response.status_code == 405
