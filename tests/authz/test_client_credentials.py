import json
import time

import jwt
import pytest

from mcpweir_authz.clients import authentication
from mcpweir_core.storage.counters import Limit
from tests.support.assertions import ClientKey
from tests.support.deployment import BILLING, CALLBACK, WIKI, claims_of, error_of

REFUSED = (401, "invalid_client")


def add_key_client(weir, key):
    path = weir.config_path.with_name(f"{key.kid}.json")
    path.write_text(json.dumps(key.jwks))
    client = weir.add_client("--server=wiki", f"--jwks={path}")
    assert "client_secret" not in client
    return client["client_id"]


@pytest.fixture(scope="module")
def machine(weir):
    return weir.add_client("--server=billing", "--group=finance", "--scope=billing:write")


def test_secret_works_in_the_header_and_in_the_body(weir, machine):
    for response in (weir.machine_token({}, auth=tuple(machine.values())), weir.machine_token(machine)):
        tokens = response.json()
        assert set(tokens) == {"access_token", "token_type", "expires_in", "scope"}
        claims = claims_of(tokens["access_token"])
        assert (claims["aud"], claims["scope"], claims["groups"]) == (BILLING, "billing:write", ["finance"])


def test_wrong_credentials_are_refused(weir, machine):
    name, secret = machine.values()
    for fields in (
        {"client_secret": "wrong"},
        {"client_secret": None},
        {"client_id": "nobody"},
        {"client_id": None},
    ):
        assert error_of(weir.machine_token(machine, **fields)) == REFUSED
    response = weir.machine_token({}, auth=(name, "wrong"))
    assert (error_of(response), response.headers["www-authenticate"]) == (REFUSED, 'Basic realm="mcpweir"')
    assert error_of(weir.machine_token({"client_id": "other"}, auth=(name, secret))) == REFUSED
    assert error_of(weir.machine_token(machine, auth=(name, secret))) == (400, "invalid_request")


def test_machine_is_held_to_its_servers_scopes_and_groups(weir, machine):
    assert error_of(weir.machine_token(machine, resource=WIKI)) == (400, "invalid_target")
    assert error_of(weir.machine_token(machine, scope="billing:read")) == (400, "invalid_scope")
    assert (
        weir.machine_token(machine, scope="openid billing:read billing:write").json()["scope"]
        == "billing:write"
    )
    groupless = weir.add_client("--server=billing", "--server=wiki")
    assert error_of(weir.machine_token(groupless)) == (400, "invalid_target")
    assert error_of(weir.machine_token(groupless, resource=BILLING)) == (400, "invalid_target")
    assert weir.machine_token(groupless, resource=WIKI).status_code == 200


def test_only_machines_that_the_operator_added_can_use_the_grant(weir):
    registered = weir.register(
        grant_types=["authorization_code", "client_credentials"],
        token_endpoint_auth_method="client_secret_post",
    ).json()
    for client in (
        {"client_id": weir.client_id},
        {name: registered[name] for name in ("client_id", "client_secret")},
        weir.add_client("--server=wiki", f"--redirect-uri={CALLBACK}"),
    ):
        assert error_of(weir.machine_token(client, resource=WIKI)) == (400, "unauthorized_client")


def test_client_can_never_be_taken_for_a_user(weir):
    namesake = weir.command("client", "add", weir.user, "--server=wiki", "--format", "json")
    machine = claims_of(weir.machine_token(namesake).json()["access_token"])
    person = claims_of(weir.flow().tokens()["access_token"])
    assert machine["sub"] == f"client:{weir.user}"
    assert "preferred_username" not in machine
    assert person["sub"].startswith("user:")


@pytest.mark.parametrize("algorithm", ["RS256", "ES256", "EdDSA"])
def test_assertion_works_with_the_issuer_as_audience_and_no_client_id(weir, algorithm):
    key = ClientKey(algorithm)
    client_id = add_key_client(weir, key)
    for audience in (weir.issuer, f"{weir.issuer}/token", [weir.issuer]):
        assert weir.machine_token(key.fields(client_id, audience)).status_code == 200


def test_assertion_works_once(stored_weir):
    key = ClientKey()
    fields = key.fields(add_key_client(stored_weir, key), stored_weir.issuer)
    assert stored_weir.machine_token(fields).status_code == 200
    assert error_of(stored_weir.machine_token(fields)) == REFUSED


def test_bad_assertions_are_refused(weir, host):
    key, stranger = ClientKey(), ClientKey()
    client_id, issuer, now = add_key_client(weir, key), weir.issuer, int(time.time())
    key_url = host.new_url()
    host.publish(key_url, stranger.jwks)
    good = key.fields(client_id, issuer)
    claims = claims_of(good["client_assertion"])
    for fields in [
        key.fields(client_id, "https://other.example"),
        key.fields(client_id, [issuer, "https://other.example"]),
        key.fields(client_id, {"a": issuer}),
        key.fields(client_id, issuer, iss="another"),
        key.fields(client_id, issuer, exp=now - 60),
        key.fields(client_id, issuer, exp=now + 7200),
        key.fields(client_id, issuer, exp=str(now + 60)),
        key.fields(client_id, issuer, exp=float("inf")),
        key.fields(client_id, issuer, exp=None),
        key.fields(client_id, issuer, nbf=now + 600),
        key.fields(client_id, issuer, jti=None),
        key.fields(client_id, issuer, {"crit": ["unknown"], "unknown": 1}),
        stranger.fields(client_id, issuer, {"kid": key.kid}),
        stranger.fields(client_id, issuer, {"jwk": stranger.jwk}),
        stranger.fields(client_id, issuer, {"jku": key_url, "x5u": key_url, "kid": stranger.kid}),
        good | {"client_assertion": jwt.encode(claims, None, "none")},
        good | {"client_assertion": jwt.encode(claims, key.jwk["x"], "HS256")},
        good | {"client_assertion": "é.é.é"},
        good | {"client_assertion_type": "other"},
        good | {"client_id": "another"},
        {"client_id": client_id},
    ]:
        assert error_of(weir.machine_token(fields)) == REFUSED, fields
    assert host.requests_for(key_url) == 0
    assert weir.machine_token(good).status_code == 200


def test_failures_are_rate_limited_but_do_not_lock_the_client_out(deploy, monkeypatch):
    monkeypatch.setattr(authentication, "FAILURES_PER_ADDRESS", Limit(3, 60))
    weir = deploy().start()
    machine = weir.add_client("--server=wiki")
    answers = [weir.machine_token(machine, client_secret="wrong") for _ in range(4)]
    assert [answer.status_code for answer in answers] == [401, 401, 401, 429]
    assert int(answers[-1].headers["retry-after"]) > 0
    assert weir.machine_token(machine).status_code == 200
