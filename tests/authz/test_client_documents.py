from concurrent.futures import ThreadPoolExecutor

import pytest

from mcpweir_authz.clients import remote_documents
from mcpweir_core.durations import DAY, HOUR
from mcpweir_core.storage.counters import Limit
from tests.support.assertions import ClientKey
from tests.support.deployment import CALLBACK, claims_of, error_of

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
DEVICE_CODE = "urn:ietf:params:oauth:grant-type:device_code"


def status_of(weir, client_id, **parameters):
    return weir.flow(client_id=client_id, **parameters).start().status_code


def test_document_with_no_method_is_a_public_client_and_is_fetched_once(weir, host):
    url = host.client_document()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda flow: flow.start().status_code, [weir.flow(client_id=url)] * 4)) == {200}
    tokens = weir.flow(client_id=url).tokens()
    assert claims_of(tokens["access_token"])["client_id"] == url
    assert weir.refresh(tokens["refresh_token"], client_id=url).status_code == 200
    assert host.requests_for(url) == 1


def test_grants_that_we_lack_are_dropped_unless_none_is_left(weir, host):
    url = host.client_document(grant_types=["authorization_code", "refresh_token", DEVICE_CODE, JWT_BEARER])
    assert "refresh_token" in weir.flow(client_id=url).tokens()
    assert status_of(weir, host.client_document(grant_types=[DEVICE_CODE, JWT_BEARER])) == 400


@pytest.mark.parametrize(
    "declaration",
    [
        {"token_endpoint_auth_method": "private_key_jwt", "token_endpoint_auth_signing_alg": "RS256"},
        {"token_endpoint_auth_methods_supported": ["tls_client_auth", "private_key_jwt"]},
        {
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        },
    ],
)
def test_document_can_declare_a_key(weir, host, declaration):
    key, jwks_uri = ClientKey("RS256"), host.new_url()
    host.publish(jwks_uri, key.jwks)
    url = host.client_document(jwks_uri=jwks_uri, **declaration)
    flow = weir.flow(client_id=url)
    assert error_of(flow.redeem()) == (401, "invalid_client")
    assert flow.redeem(**key.fields(url, f"{weir.issuer}/token")).status_code == 200


def test_client_with_a_choice_of_methods_cannot_step_down_within_a_grant(weir, host):
    key = ClientKey()
    url = host.client_document(
        jwks=key.jwks, token_endpoint_auth_methods_supported=["none", "private_key_jwt"]
    )
    assert weir.flow(client_id=url).redeem().status_code == 200
    token = weir.flow(client_id=url).tokens(**key.fields(url, weir.issuer))["refresh_token"]
    assert error_of(weir.refresh(token, client_id=url)) == (400, "invalid_grant")
    assert weir.refresh(token, client_id=url, **key.fields(url, weir.issuer)).status_code == 200


@pytest.mark.parametrize("fault", ["redirect", "too large", "private key"])
def test_jwks_uri_gets_the_same_fetch_guards(weir, host, fault):
    key, jwks_uri, elsewhere = ClientKey(), host.new_url(), host.new_url()
    host.publish(elsewhere, key.jwks)
    if fault == "redirect":
        host.publish(jwks_uri, {}, 302, location=elsewhere)
    else:
        extra = {"padding": "x" * 17000} if fault == "too large" else {"d": "secret"}
        host.publish(jwks_uri, {"keys": [key.jwk | extra]})
    url = host.client_document(token_endpoint_auth_method="private_key_jwt", jwks_uri=jwks_uri)
    assert error_of(weir.flow(client_id=url).redeem(**key.fields(url, weir.issuer))) == (
        401,
        "invalid_client",
    )
    assert (host.requests_for(jwks_uri), host.requests_for(elsewhere)) == (1, 0)


def test_unknown_kid_refetches_the_keys_but_cannot_flood(weir, host, clock):
    old, new, jwks_uri = ClientKey(), ClientKey(), host.new_url()
    host.publish(jwks_uri, old.jwks)
    url = host.client_document(token_endpoint_auth_method="private_key_jwt", jwks_uri=jwks_uri)
    flow = weir.flow(client_id=url)
    for attempt in range(20):
        assert flow.redeem(**new.fields(url, weir.issuer, {"kid": str(attempt)})).status_code == 401
    assert host.requests_for(jwks_uri) == 1
    host.publish(jwks_uri, new.jwks)
    clock.shift(11)
    assert flow.redeem(**new.fields(url, weir.issuer)).status_code == 200


@pytest.mark.parametrize("status", [403, 500, 503])
def test_last_good_copy_bridges_an_outage_for_a_day(deploy, host, clock, status):
    weir, url = deploy().start(), host.client_document(cache_control="max-age=60")
    assert status_of(weir, url) == 200
    host.publish(url, {}, status)
    clock.shift(HOUR)
    token = weir.flow(client_id=url).tokens()["refresh_token"]
    assert host.requests_for(url) > 1
    clock.shift(DAY)
    assert error_of(weir.refresh(token, client_id=url)) == (503, "temporarily_unavailable")
    host.client_document(url)
    assert weir.refresh(token, client_id=url).status_code == 200


def test_last_good_copy_survives_a_restart_but_not_a_withdrawal(stored_weir, host):
    weir, url = stored_weir, host.client_document(cache_control="no-store")
    token = weir.flow(client_id=url).tokens()["refresh_token"]
    host.publish(url, {}, 403)
    weir.restart()
    assert weir.refresh(token, client_id=url).status_code == 200
    for status in (404, 403):
        host.publish(url, {}, status)
        assert status_of(weir, url) == 400


def test_error_is_never_cached(weir, host):
    url = host.new_url()
    host.publish(url, {}, 503, cache_control="max-age=3600")
    assert status_of(weir, url) == 400
    host.client_document(url)
    assert status_of(weir, url) == 200


def test_changed_document_is_seen_within_an_hour_whatever_its_headers(weir, host, clock):
    url = host.client_document(cache_control="max-age=31536000")
    assert status_of(weir, url) == 200
    host.client_document(url, redirect_uris=["https://app.example/cb"])
    clock.shift(HOUR + 1)
    assert status_of(weir, url) == 400


def test_pinned_document_is_never_fetched(deploy, host):
    url = host.new_url()
    weir = deploy(clients={"pinned_documents": [{"client_id": url, "redirect_uris": [CALLBACK]}]}).start()
    assert weir.flow(client_id=url).redeem().status_code == 200
    assert host.requests_for(url) == 0


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ({"client_id": "https://app.example/other.json"}, "must equal the URL"),
        ({"client_secret": "shared"}, "shared secret"),
        ({"token_endpoint_auth_method": "client_secret_basic"}, "shared secret"),
        ({"token_endpoint_auth_method": "tls_client_auth"}, "not supported"),
        ({"token_endpoint_auth_method": "private_key_jwt"}, "jwks"),
        ({"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": "http://127.0.0.1/keys"}, "https"),
        ({"redirect_uris": CALLBACK}, "wrong type"),
        ({"redirect_uris": ["javascript:alert(1)"]}, "redirect_uris"),
        ({"padding": "x" * 17000}, "16 KiB"),
    ],
)
def test_bad_document_is_refused_with_its_reason(weir, host, members, reason):
    response = weir.flow(client_id=host.client_document(**members)).start()
    assert response.status_code == 400
    assert reason in response.text


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"client_id": "a", "client_id": "b"}', b"\xff", b""])
def test_document_must_be_strict_json(weir, host, body):
    url = host.new_url()
    host.publish(url, body)
    assert status_of(weir, url) == 400


@pytest.mark.parametrize("status", [201, 301, 302, 307])
def test_only_status_200_counts_and_no_redirect_is_followed(weir, host, status):
    url, elsewhere = host.new_url(), host.new_url()
    host.publish(url, {"client_id": url, "redirect_uris": [CALLBACK]}, status, location=elsewhere)
    assert status_of(weir, url) == 400
    assert host.requests_for(elsewhere) == 0


@pytest.mark.parametrize(
    "form",
    [
        "http://{}/c.json",
        "https://{}",
        "https://{}/",
        "https://{}/a/../c",
        "https://{}/%2e/c",
        "https://u@{}/c",
    ],
)
def test_client_id_must_be_an_https_url_with_a_plain_path(weir, host, form):
    url = form.format(host.origin.removeprefix("https://"))
    response = weir.flow(client_id=host.client_document(url)).start()
    assert (response.status_code, "the client_id must" in response.text) == (400, True)


def test_loopback_is_fetched_only_while_the_issuer_is_on_loopback(deploy, host):
    weir, url = deploy(issuer="https://auth.example.com").start(), host.client_document()
    assert weir.flow(weir.http, client_id=url).start().status_code == 400
    assert host.requests_for(url) == 0


@pytest.mark.parametrize(
    ("lists", "status"),
    [
        ({"allow_domains": ["127.0.0.1"]}, 200),
        ({"allow_domains": ["app.example"]}, 400),
        ({"allow_domains": ["127.0.0.1"], "deny_domains": ["127.0.0.1"]}, 400),
    ],
)
def test_domain_lists_apply_before_any_fetch(deploy, host, lists, status):
    url = host.client_document()
    assert status_of(deploy(clients=lists).start(), url) == status
    assert host.requests_for(url) == (status == 200)


def test_one_address_cannot_cause_a_flood_of_fetches(deploy, host, monkeypatch):
    monkeypatch.setattr(remote_documents, "FETCHES_PER_ADDRESS", Limit(3, 60))
    weir, url = deploy().start(), host.new_url()
    assert [status_of(weir, url) for _ in range(5)] == [400, 400, 400, 429, 429]
    assert host.requests_for(url) == 3


def test_client_with_an_uncacheable_document_outlasts_the_fetch_limit(deploy, host, monkeypatch):
    monkeypatch.setattr(remote_documents, "FETCHES_PER_ADDRESS", Limit(2, 60))
    weir, url = deploy().start(), host.client_document(cache_control="no-cache")
    assert weir.refresh(weir.flow(client_id=url).tokens()["refresh_token"], client_id=url).status_code == 200
    assert host.requests_for(url) == 2


def test_last_good_keys_survive_a_restart(deploy, host):
    weir, key, jwks_uri = deploy().start(), ClientKey(), host.new_url()
    host.publish(jwks_uri, key.jwks)
    url = host.client_document(token_endpoint_auth_method="private_key_jwt", jwks_uri=jwks_uri)
    token = weir.flow(client_id=url).tokens(**key.fields(url, weir.issuer))["refresh_token"]
    host.publish(jwks_uri, {}, 503)
    weir.restart()
    assert weir.refresh(token, client_id=url, **key.fields(url, weir.issuer)).status_code == 200
