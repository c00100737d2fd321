from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from mcpweir.demo.browser import Page
from tests.support.deployment import BILLING, CALLBACK, WIKI, claims_of, error_of, query_of


@pytest.fixture
def weir(stored_weir):
    return stored_weir


def test_code_becomes_an_rfc_9068_token(weir):
    flow = weir.flow()
    returned = query_of(flow.decide())
    assert (returned["state"], returned["iss"]) == ("some state & more", weir.issuer)

    response = flow.redeem()
    assert response.headers["cache-control"] == "no-store"
    tokens = response.json()
    assert (tokens["token_type"], tokens["expires_in"]) == ("Bearer", 300)
    header = jwt.get_unverified_header(tokens["access_token"])
    key = jwt.PyJWKSet.from_dict(weir.http.get("/jwks.json").json())[header["kid"]]
    claims = jwt.decode(tokens["access_token"], key, ["ES256"], audience=BILLING, issuer=weir.issuer)
    assert header["typ"] == "at+jwt"
    assert (claims["aud"], claims["client_id"], claims["groups"]) == (BILLING, weir.client_id, ["finance"])
    assert claims["exp"] - claims["iat"] == 300


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"code_challenge": "a" * 43 + "\n"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"response_type": 'code "é'}, "unsupported_response_type"),
        ({"response_type": None}, "invalid_request"),
        ({"response_mode": "fragment"}, "invalid_request"),
        ({"request": "a.b.c"}, "request_not_supported"),
        ({"request_uri": "https://app.example/r"}, "request_uri_not_supported"),
        ({"nonce": "n" * 1025}, "invalid_request"),
    ],
)
def test_bad_request_is_sent_back_with_state_and_issuer(weir, change, error):
    returned = query_of(weir.flow(**change).start())
    assert (returned["error"], returned["state"], returned["iss"]) == (
        error,
        "some state & more",
        weir.issuer,
    )
    assert "code" not in returned


def test_confidential_client_cannot_do_without_pkce(weir):
    client = weir.add_client("--server=billing", f"--redirect-uri={CALLBACK}")
    without = weir.flow(client_id=client["client_id"], code_challenge=None, code_challenge_method=None)
    assert query_of(without.start())["error"] == "invalid_request"
    flow = weir.flow(client_id=client["client_id"])
    assert error_of(flow.redeem(**client, code_verifier=None)) == (400, "invalid_request")
    assert error_of(flow.redeem()) == (401, "invalid_client")
    assert flow.redeem(**client).status_code == 200


def test_failed_exchange_leaves_the_code_unspent(weir):
    flow = weir.flow()
    for change, error in [
        ({"code_verifier": "w" * 43}, "invalid_grant"),
        ({"code_verifier": flow.parameters["code_challenge"]}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"redirect_uri": "http://127.0.0.1:9/callback"}, "invalid_grant"),
        ({"redirect_uri": None}, "invalid_grant"),
        ({"client_id": weir.register().json()["client_id"]}, "invalid_grant"),
        ({"resource": WIKI}, "invalid_target"),
        ({"code": "guess"}, "invalid_grant"),
        ({"code": None}, "invalid_request"),
    ]:
        assert error_of(flow.redeem(**change)) == (400, error), change
    assert flow.redeem().status_code == 200


def test_code_lasts_60_seconds(weir, clock):
    early, late = weir.flow(), weir.flow()
    assert early.code != late.code
    clock.shift(50)
    assert early.redeem().status_code == 200
    clock.shift(11)
    assert error_of(late.redeem()) == (400, "invalid_grant")


def test_replayed_code_ends_its_grant_and_no_other(weir):
    flow = weir.flow()
    replayed, other = flow.tokens(), weir.flow().tokens()
    assert error_of(flow.redeem()) == (400, "invalid_grant")
    assert not weir.accepts(replayed["access_token"])
    assert error_of(weir.refresh(replayed["refresh_token"])) == (400, "invalid_grant")
    assert weir.accepts(other["access_token"])
    assert weir.refresh(other["refresh_token"]).status_code == 200


def test_onlooker_who_saw_only_the_code_cannot_end_the_grant(weir):
    flow = weir.flow()
    tokens = flow.tokens()
    assert error_of(flow.redeem(code_verifier="w" * 43)) == (400, "invalid_grant")
    assert weir.accepts(tokens["access_token"])


def test_racing_exchanges_have_one_winner(weir):
    flow = weir.flow()
    assert flow.code
    with ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: flow.redeem().status_code, range(8)))
    assert statuses == [200] + [400] * 7


@pytest.mark.parametrize("decision", ["deny", "", "ALLOW"])
def test_anything_but_allow_declines(weir, decision):
    assert query_of(weir.flow().decide(decision))["error"] == "access_denied"


def test_request_may_be_posted(weir):
    response = weir.browser.post(f"{weir.url}/authorize", data=weir.flow().parameters, follow_redirects=True)
    assert Page(response).heading.startswith("Allow")


def test_repeated_parameter_is_refused(weir):
    response = weir.browser.get(f"{weir.flow().url}&redirect_uri=https://evil.example/")
    assert (response.status_code, "location" in response.headers) == (400, False)


def test_client_without_the_refresh_grant_gets_no_refresh_token(weir):
    client_id = weir.register(grant_types=["authorization_code"]).json()["client_id"]
    tokens = weir.flow(client_id=client_id).tokens()
    assert "refresh_token" not in tokens
    weir.command("revoke", "--grant", claims_of(tokens["access_token"])["grant_id"])
    assert not weir.accepts(tokens["access_token"])
