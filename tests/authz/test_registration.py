import pytest

from mcpweir_authz.clients import authentication
from mcpweir_authz.endpoints import registration
from mcpweir_authz.store import clients
from mcpweir_core.durations import DAY
from mcpweir_core.storage.counters import Limit
from tests.support.assertions import ClientKey
from tests.support.deployment import error_of


def test_default_method_gets_a_secret_and_none_does_not(weir):
    response = weir.register(token_endpoint_auth_method=None, client_uri=None, unknown_member=1)
    client = response.json()
    assert (response.status_code, client["token_endpoint_auth_method"]) == (201, "client_secret_basic")
    flow = weir.flow(client_id=client["client_id"])
    assert flow.redeem().status_code == 401
    assert flow.redeem(auth=(client["client_id"], client["client_secret"])).status_code == 200
    assert "client_secret" not in weir.register().json()


def test_client_can_register_a_key(weir):
    key = ClientKey()
    client_id = weir.register(token_endpoint_auth_method="private_key_jwt", jwks=key.jwks).json()["client_id"]
    assert weir.flow(client_id=client_id).redeem(**key.fields(client_id, weir.issuer)).status_code == 200


def test_client_cannot_choose_what_only_the_operator_sets(weir):
    client_id = weir.register(client_id="chosen", groups=["finance"], servers=["wiki"]).json()["client_id"]
    (row,) = (
        row for row in weir.command("client", "list", "--format", "json") if row["client_id"] == client_id
    )
    assert (client_id[:4], row["origin"], row["groups"], row["servers"]) == ("dcr-", "registration", [], None)


@pytest.mark.parametrize(
    "metadata",
    [
        {"grant_types": ["client_credentials"]},
        {"response_types": ["token"]},
        {"token_endpoint_auth_method": "client_secret_jwt"},
        {"token_endpoint_auth_method": "private_key_jwt", "jwks": {"keys": [{"kty": "oct", "k": "AAAA"}]}},
        {
            "token_endpoint_auth_method": "private_key_jwt",
            "jwks": {"keys": [{"kty": "RSA", "n": 1, "e": []}]},
        },
        {"id_token_signed_response_alg": "none"},
        {"client_name": 7},
        {"redirect_uris": [f"https://app.example/{index}{'x' * 1000}" for index in range(20)]},
    ],
)
def test_bad_metadata_is_refused(weir, metadata):
    assert error_of(weir.register(**metadata)) == (400, "invalid_client_metadata")


def test_domain_lists_also_hold_for_registration(deploy):
    weir = deploy(clients={"allow_domains": ["*.Example.com"], "deny_domains": ["bad.example.com"]}).start()
    hosts = ["example.com", "app.example.com", "notexample.com", "bad.example.com", "x.BAD.example.com."]
    uris = [f"https://{name}/cb" for name in hosts]
    assert weir.register(redirect_uris=uris).json()["redirect_uris"] == uris[:2]
    assert error_of(weir.register(redirect_uris=uris[2:])) == (400, "invalid_redirect_uri")


def test_registration_is_rate_limited_by_real_address(deploy, new_database, clock, monkeypatch):
    monkeypatch.setattr(registration, "PER_ADDRESS", Limit(2, 600))
    weir = deploy(database=new_database()).start()
    assert [weir.register().status_code for _ in range(2)] == [201, 201]
    weir.http.headers["X-Forwarded-For"] = "198.51.100.7"
    refused = weir.register()
    assert (refused.status_code, int(refused.headers["retry-after"]) > 500) == (429, True)
    assert len(weir.command("client", "list", "--format", "json")) == 2
    clock.shift(601)
    assert weir.register().status_code == 201


def test_unused_registration_expires_and_a_used_one_stays(deploy, new_database, clock):
    weir = deploy(database=new_database()).start()
    unused = weir.register().json()["client_id"]
    assert weir.flow(client_id=unused).start().status_code == 200
    token = weir.flow().tokens()["refresh_token"]
    clock.shift(DAY + 1)
    assert weir.flow(client_id=unused).start().status_code == 400
    assert weir.refresh(token).status_code == 200


def test_flood_pushes_out_only_the_oldest_unused(deploy, new_database, monkeypatch):
    monkeypatch.setattr(clients, "MAX_UNUSED", 2)
    weir = deploy(database=new_database()).start()
    weir.flow().tokens()
    added = weir.add_client("--server=wiki")["client_id"]
    flood = [weir.register().json()["client_id"] for _ in range(4)]
    kept = {row["client_id"] for row in weir.command("client", "list", "--format", "json")}
    assert kept == {weir.client_id, added, *flood[2:]}


def test_domain_that_is_denied_later_shuts_out_its_registered_clients(deploy):
    weir, uri = deploy().start(), "https://app.example/cb"
    client_id = weir.register(redirect_uris=[uri]).json()["client_id"]
    token = weir.flow(client_id=client_id, redirect_uri=uri).tokens()["refresh_token"]
    weir.restart(clients={"deny_domains": ["app.example"]})
    assert error_of(weir.refresh(token, client_id=client_id)) == (401, "invalid_client")


def test_stranger_cannot_fill_the_database_with_assertions(deploy, monkeypatch):
    monkeypatch.setattr(authentication, "FAILURES_PER_ADDRESS", Limit(2, 60))
    weir, key = deploy().start(), ClientKey()
    client_id = weir.register(token_endpoint_auth_method="private_key_jwt", jwks=key.jwks).json()["client_id"]
    forms = [{"token": "x", **key.fields(client_id, weir.issuer)} for _ in range(3)]
    assert [weir.http.post("/revoke", data=form).status_code for form in forms] == [200, 200, 429]
