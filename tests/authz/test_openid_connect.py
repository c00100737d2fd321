import time

import jwt
import pytest

from mcpweir.demo.browser import Browser, Page
from tests.support.deployment import PASSWORD, claims_of, query_of

WEB = "https://app.example/cb"


def userinfo(weir, token):
    return weir.http.get("/userinfo", headers={"Authorization": f"Bearer {token}"})


def test_id_token_is_rs256_and_agrees_with_userinfo(weir):
    tokens = weir.flow(scope="openid profile", nonce="n-123").tokens()
    assert jwt.get_unverified_header(tokens["id_token"])["alg"] == "RS256"
    claims = claims_of(tokens["id_token"])
    assert (claims["aud"], claims["nonce"], claims["preferred_username"]) == (
        weir.client_id,
        "n-123",
        weir.user,
    )
    expected = {"sub": claims["sub"], "preferred_username": weir.user, "groups": ["finance"]}
    assert userinfo(weir, tokens["access_token"]).json() == expected


def test_claims_follow_the_scopes(weir):
    assert set(userinfo(weir, weir.flow(scope="openid").tokens()["access_token"]).json()) == {"sub"}
    plain = weir.flow().tokens()
    refused = userinfo(weir, plain["access_token"])
    assert "id_token" not in plain
    assert refused.status_code == 403
    assert 'error="insufficient_scope"' in refused.headers["www-authenticate"]


def test_id_token_is_not_an_access_token(weir):
    assert userinfo(weir, weir.flow(scope="openid").tokens()["id_token"]).status_code == 401


def test_algorithms_can_be_swapped(deploy):
    weir = deploy(tokens={"algorithm": "rs256"}).start()
    client_id = weir.register(id_token_signed_response_alg="ES256").json()["client_id"]
    tokens = weir.flow(client_id=client_id, scope="openid").tokens()
    assert [jwt.get_unverified_header(tokens[name])["alg"] for name in ("access_token", "id_token")] == [
        "RS256",
        "ES256",
    ]
    assert weir.accepts(tokens["access_token"])


@pytest.mark.parametrize(
    "demand", [{"prompt": "login"}, {"prompt": "select_account"}, {"max_age": 0}, {"max_age": 60}]
)
def test_client_can_demand_a_fresh_sign_in(weir, clock, demand):
    flow = weir.flow(weir.browser_of(weir.user), scope="openid", **demand)
    clock.shift(100)
    page = flow.start()
    assert Page(page).heading == "Sign in"
    consent = flow.browser.submit(page, username=weir.user, password=PASSWORD)
    flow.code = query_of(flow.browser.submit(consent, decision="allow"))["code"]
    assert claims_of(flow.tokens()["id_token"])["auth_time"] == pytest.approx(time.time(), abs=30)


def test_recent_sign_in_satisfies_max_age_and_keeps_its_time(weir, clock):
    browser, signed_in_at = weir.browser_of(weir.user), time.time()
    clock.shift(100)
    tokens = weir.flow(browser, scope="openid", max_age=600).tokens()
    assert claims_of(tokens["id_token"])["auth_time"] == pytest.approx(signed_in_at, abs=30)


@pytest.mark.parametrize(
    "bad", [{"prompt": "none login"}, {"prompt": "loud"}, {"max_age": "-1"}, {"max_age": "²"}]
)
def test_malformed_demand_is_an_invalid_request(weir, bad):
    assert query_of(weir.flow(**bad).start())["error"] == "invalid_request"


def test_prompt_none_needs_a_session_and_the_same_consent(weir):
    client_id = weir.register(redirect_uris=[WEB, f"{WEB}/2"]).json()["client_id"]

    def silently(browser=None, **changes):
        parameters = {"client_id": client_id, "redirect_uri": WEB, "scope": "openid", "prompt": "none"}
        returned = query_of(weir.flow(browser, **parameters | changes).start())
        return returned.get("error", "code" in returned)

    assert silently(Browser()) == "login_required"
    assert silently() == "consent_required"
    hint = weir.flow(client_id=client_id, redirect_uri=WEB, scope="openid").tokens()["id_token"]
    assert silently() is True
    assert silently(id_token_hint=hint) is True
    assert silently(scope="openid billing:write") == "consent_required"
    assert silently(redirect_uri=f"{WEB}/2") == "consent_required"
    assert silently(max_age=0) == "login_required"
    other = weir.browser_of(weir.add_user("finance"))
    assert silently(other) == "consent_required"
    assert silently(other, id_token_hint=hint) == "login_required"


def test_public_client_on_this_computer_is_never_approved_silently(weir):
    weir.flow().tokens()
    assert query_of(weir.flow(prompt="none").start())["error"] == "consent_required"
