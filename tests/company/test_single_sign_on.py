import asyncio
import re

import httpx2
import pytest

from mcpweir import OperatorError
from mcpweir.config import Config
from mcpweir.demo.browser import Browser, Page
from mcpweir_authz.providers import claims
from mcpweir_authz.providers.identity_provider import IdentityProvider
from mcpweir_authz.providers.oauth_client import Tokens
from mcpweir_authz.providers.settings import ProviderSettings
from mcpweir_core.durations import MINUTE
from tests.support.assertions import ClientKey
from tests.support.deployment import WIKI, claims_of, error_of, query_of
from tests.support.provider import press
from tests.support.servers import eventually

LOGOUT = {"http://schemas.openid.net/event/backchannel-logout": {}}


def with_provider(weir, provider, **settings):
    weir.corp = provider.for_sign_in(weir, **settings)
    weir.configure(sign_in={"providers": {"corp": weir.corp}})
    return weir.start()


@pytest.fixture(scope="module")
def weir(deploy_for_module, new_database, provider):
    weir = with_provider(deploy_for_module(database=new_database()), provider)
    yield weir
    weir.stop()


def log_out(weir, provider, **changes):
    token = provider.sign(**{"typ": "logout+jwt", "aud": weir.corp["client_id"], "events": LOGOUT} | changes)
    return weir.http.post("/sign-in/corp/logout", data={"logout_token": token})


def test_claims_become_groups(weir, provider):
    subject = provider.add_person("accounting", "other")
    tokens = weir.flow(provider.sign_in(weir, subject), scope="billing:write").tokens()
    said = claims_of(tokens["access_token"])
    assert (said["groups"], said["preferred_username"]) == (["finance", "staff"], f"corp/p{subject}")
    assert weir.refresh(tokens["refresh_token"]).status_code == 200


def test_an_account_at_the_provider_is_not_enough(weir, provider):
    subject = provider.add_person("contractors")
    browser = provider.sign_in(weir, subject)
    assert (browser.answer.status_code, Page(browser.get(weir.url)).heading) == (403, "Sign in")
    assert subject not in weir.command("user", "list")


def test_a_server_without_groups_admits_only_local_users(weir, provider):
    flow = weir.flow(provider.sign_in(weir, provider.add_person("engineering")), resource=WIKI)
    assert query_of(flow.start())["error"] == "access_denied"


def test_users_are_keyed_by_subject_and_never_by_name_or_email(weir, provider):
    shared = {"preferred_username": weir.user, "email": "same@example.com", "email_verified": True}
    first, second = (provider.add_person("engineering", **shared) for _ in range(2))

    def id_of(browser):
        return claims_of(weir.flow(browser).tokens()["access_token"])["sub"]

    ids = [
        id_of(browser)
        for browser in (weir.browser, provider.sign_in(weir, first), provider.sign_in(weir, second))
    ]
    provider.describe(first, groups=["engineering"], preferred_username="renamed", email="new@example.com")
    assert (len(set(ids)), id_of(provider.sign_in(weir, first))) == (3, ids[1])
    with pytest.raises(OperatorError, match=f"Give an id: {ids[1]}, {ids[2]}"):
        weir.command("revoke", "--user", f"corp/{weir.user}")


def test_the_way_back_works_once_and_only_for_the_browser_that_left(weir, provider):
    attacker, victim = Browser(), Browser()
    way_back = provider.visit(attacker, provider.leave(weir, attacker), provider.add_person("engineering"))
    victim.get(weir.url)
    assert [browser.get(way_back).status_code for browser in (Browser(), victim, attacker, attacker)] == [
        403,
        403,
        303,
        403,
    ]


@pytest.mark.parametrize(
    "change", [{"iss": "https://other.example"}, {"code": "forged"}, {"code": "", "error": "<b>"}]
)
def test_a_changed_answer_signs_nobody_in(weir, provider, change):
    browser = Browser()
    way_back = provider.visit(browser, provider.leave(weir, browser), provider.add_person("engineering"))
    answer = browser.get(httpx2.URL(way_back).copy_merge_params(change))
    assert (answer.status_code, "<b>" in answer.text, Page(browser.get(weir.url)).heading) == (
        400,
        False,
        "Sign in",
    )


def test_each_client_needs_its_own_consent_after_the_provider(weir, provider):
    browser, flow = Browser(), weir.flow()
    way_back = provider.visit(
        browser, provider.leave(weir, browser, flow.url), provider.add_person("engineering")
    )
    assert Page(browser.get(way_back, follow_redirects=True)).heading.endswith("to use billing?")


def test_a_demand_for_a_new_sign_in_reaches_the_provider(weir, provider):
    browser = provider.sign_in(weir, subject := provider.add_person("engineering"))
    departure = provider.leave(weir, browser, weir.flow(prompt="login").url)
    assert query_of(departure)["prompt"] == "login consent"
    assert browser.get(provider.visit(browser, departure, subject)).status_code == 303
    url = httpx2.URL(provider.leave(weir, browser, weir.flow(prompt="login").url).headers["location"])
    stripped = browser.get(
        url.copy_remove_param("prompt").copy_remove_param("max_age"), follow_redirects=True
    )
    assert Page(stripped).heading == "Corp ID did not sign you in"


def test_logging_out_at_the_provider_ends_access(weir, provider):
    browser = provider.sign_in(weir, provider.add_person("engineering"))
    tokens, bystander = (
        weir.flow(browser).tokens(),
        weir.flow(provider.sign_in(weir, provider.add_person("engineering"))).tokens(),
    )
    page = browser.get(f"{provider.issuer}/session/end")
    browser.post(Page(page).action, data=Page(page).fields | {"logout": "yes"})
    assert (weir.accepts(tokens["access_token"]), weir.accepts(bystander["access_token"])) == (False, True)
    assert error_of(weir.refresh(tokens["refresh_token"])) == (400, "invalid_grant")
    assert Page(browser.get(weir.url)).heading == "Sign in"


def test_only_a_real_logout_token_counts_and_only_once(weir, provider):
    subject = provider.add_person("engineering")
    token = weir.flow(provider.sign_in(weir, subject)).tokens()["access_token"]
    for change in (
        {"events": None},
        {"events": {}},
        {"nonce": "n"},
        {"aud": "other"},
        {"exp": 1},
        {"jti": None},
        {"key": ClientKey("RS256")},
        {"iss": "https://other.example"},
        {"sub": None},
        {"sub": "\0"},
    ):
        assert log_out(weir, provider, **{"sub": subject} | change).status_code == 400, change
    assert weir.accepts(token)
    assert (log_out(weir, provider, sub=subject, jti="one").status_code, weir.accepts(token)) == (200, False)
    token = weir.flow(provider.sign_in(weir, subject)).tokens()["access_token"]
    assert (log_out(weir, provider, sub=subject, jti="one").status_code, weir.accepts(token)) == (200, True)


def test_a_logout_may_name_only_the_session(deploy, provider):
    weir = deploy()
    base = f"{weir.issuer}/sign-in/corp"
    client = provider.register(
        f"{base}/callback", backchannel_logout_uri=f"{base}/logout", backchannel_logout_session_required=True
    )
    with_provider(weir, provider, **client)
    browser = provider.sign_in(weir, provider.add_person("engineering"))
    token = weir.flow(browser).tokens()["access_token"]
    sid = provider.control()["sid"]
    assert (log_out(weir, provider, sid="other").status_code, weir.accepts(token)) == (200, True)
    assert (log_out(weir, provider, sid=sid).status_code, weir.accepts(token)) == (200, False)


def test_the_provider_is_asked_again_without_the_users_help(deploy, new_database, provider, clock):
    weir = with_provider(deploy(database=new_database(), tokens={"access_lifetime": "1h"}), provider)
    kept, disabled, demoted = subjects = [provider.add_person("accounting") for _ in range(3)]
    tokens = {each: weir.flow(provider.sign_in(weir, each)).tokens() for each in subjects}
    provider.describe(disabled)
    provider.describe(demoted, groups=["engineering"])
    clock.shift(16 * MINUTE)
    eventually(lambda: weir.records("user.signed_out") and weir.records("user.regrouped"))
    assert [weir.accepts(tokens[each]["access_token"]) for each in subjects] == [True, False, False]
    assert [weir.refresh(tokens[each]["refresh_token"]).status_code for each in subjects] == [200, 400, 400]
    clock.shift(16 * MINUTE)  # with the refresh token that the provider has rotated
    eventually(lambda: provider.refreshes_by(weir.corp) == 3)
    assert weir.accepts(tokens[kept]["access_token"])


def test_access_lapses_when_the_provider_cannot_be_asked(deploy, steered, clock):
    provider = steered
    silent = with_provider(deploy(), provider, lapse_after="20m")
    without_refresh = with_provider(deploy(), provider, scopes=["profile"], lapse_after="20m")
    subject = provider.add_person("engineering")
    browser = provider.sign_in(without_refresh, subject)
    short, long = (
        without_refresh.flow(browser).tokens(),
        silent.flow(provider.sign_in(silent, subject)).tokens(),
    )
    provider.control(failing=["/token"])
    clock.shift(19 * MINUTE)
    short = without_refresh.refresh(short["refresh_token"]).json()
    assert short["expires_in"] <= MINUTE
    clock.shift(2 * MINUTE)
    assert error_of(without_refresh.refresh(short["refresh_token"])) == (400, "invalid_grant")
    assert silent.refresh(long["refresh_token"]).status_code == 503
    provider.control(failing=[])
    provider.sign_in(without_refresh, subject)
    assert error_of(without_refresh.refresh(short["refresh_token"])) == (400, "invalid_grant")


def test_a_new_sign_in_does_not_hide_what_the_provider_has_revoked(deploy, provider, clock):
    weir, subject = with_provider(deploy(), provider), provider.add_person("engineering")
    stolen = weir.flow(provider.sign_in(weir, subject)).tokens()["refresh_token"]
    revocation = {"token": provider.control()["refreshToken"]}
    provider.http.post(
        f"{provider.issuer}/token/revocation",
        data=revocation,
        auth=(weir.corp["client_id"], weir.corp["client_secret"]),
    )
    provider.sign_in(weir, subject)
    clock.shift(16 * MINUTE)
    eventually(lambda: weir.records("user.signed_out"))
    assert error_of(weir.refresh(stolen)) == (400, "invalid_grant")


def test_forged_codes_cannot_use_up_the_providers_quota(deploy, provider):
    weir, browser = with_provider(deploy(), provider), Browser()
    answers = [
        browser.get(
            f"{weir.url}/sign-in/corp/callback",
            params={
                "code": "forged",
                "iss": provider.issuer,
                "state": query_of(provider.leave(weir, browser))["state"],
            },
        )
        for _ in range(21)
    ]
    assert [each.status_code for each in answers] == [400] * 20 + [429]


def test_a_provider_that_leaves_the_config_takes_its_users_along(deploy, provider):
    weir = with_provider(deploy(), provider)
    token = weir.flow(provider.sign_in(weir, provider.add_person("engineering"))).tokens()["access_token"]
    weir.restart(sign_in=None)
    assert not weir.accepts(token)


def test_passwords_can_be_turned_off(deploy, provider):
    weir = with_provider(deploy(), provider)
    form = (browser := Browser()).get(weir.url)
    tokens = weir.flow().tokens()
    weir.restart(sign_in=weir.settings["sign_in"] | {"passwords": False})
    assert weir.refresh(tokens["refresh_token"]).status_code == 400
    assert "password" not in Page(browser.get(weir.url)).fields
    assert press(browser, form, "/sign-in", username=weir.user, password="any").status_code == 405


def test_a_misspelt_issuer_is_named_in_the_log(deploy, provider, caplog):
    weir = with_provider(deploy(), provider, issuer=f"{provider.issuer}/")
    assert provider.leave(weir, Browser()).status_code == 502
    assert f"calls itself '{provider.issuer}'" in caplog.text


@pytest.mark.parametrize(
    ("condition", "said", "holds"),
    [
        ({"hd": ["example.com"], "groups": ["a", "b"]}, {"hd": "example.com", "groups": ["b"]}, True),
        ({"hd": ["example.com"], "groups": ["a"]}, {"groups": ["a"]}, False),
        ({"groups": ["admin"]}, {"groups": ["administrators", "Admin", {"admin": 1}]}, False),
        ({"realm_access.roles": ["a"]}, {"realm_access": {"roles": ["a"]}}, True),
        ({"kubernetes.io.namespace": ["a"]}, {"kubernetes.io": {"namespace": "a"}}, True),
        ({"https://example.com/roles": ["a"]}, {"https://example.com/roles": "a"}, True),
        ({"email": ["*@example.com"]}, {"email": "A@Example.com", "email_verified": True}, True),
        ({"email": ["*@example.com"]}, {"email": "a@example.com", "email_verified": "false"}, False),
        ({"email": ["*@example.com"]}, {"email": "a@example.com"}, False),
        (
            {"email": ["*@example.com"]},
            {"email": "a@example.com.evil.example", "email_verified": True},
            False,
        ),
        ({"email": ["*@kiosk.example"]}, {"email": "a@\u212aiosk.example", "email_verified": True}, False),
        ({"sub": ["repo:a/*:ref:*"]}, {"sub": "repo:a/b:ref:main"}, True),
        ({"sub": ["a*a*a*a*a*b"]}, {"sub": "a" * 50_000}, False),
        ({"sub": ["a.c"]}, {"sub": "abc"}, False),
    ],
)
def test_conditions_on_claims(condition, said, holds):
    assert claims.holds(condition, said) is holds


@pytest.mark.parametrize(
    ("in_id_token", "in_user_info", "groups"),
    [
        ({"email": "a@example.com"}, {"email": "a@example.com", "email_verified": True}, ["staff"]),
        ({}, {"email": "a@example.com", "email_verified": True}, ["staff"]),
        ({"email": "a@example.com"}, {"email": "a@other.example", "email_verified": True}, []),
        ({"email_verified": True}, {"email": "a@example.com", "email_verified": False}, []),
    ],
)
@pytest.mark.parametrize("name", [{}, {"name": "A"}])
def test_email_is_verified_only_by_an_answer_that_names_it(name, in_id_token, in_user_info, groups):
    class Answering(IdentityProvider):
        async def _user_info(self, *_):
            return in_user_info

    settings = ProviderSettings(
        issuer="https://id.example.com", client_id="a", groups={"staff": {"email": "*@example.com"}}
    )
    described = Answering("corp", settings).described("a", name | in_id_token, Tokens("token", None, None))
    assert asyncio.run(described).groups == groups


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs `groups:`, which says who is let in"),
        ({"groups": {}}, "groups"),
        ({"groups": {"staff": {}}}, "staff"),
        ({"groups": {"staff": {"hd": []}}}, "must be a value"),
        ({"groups": {"staff": {"sub": "*"}}, "issuer": "http://id.example.com"}, "must use https"),
        ({"groups": {"staff": {"sub": "*"}}, "parameters": {"state": "x"}}, "sets itself"),
    ],
)
def test_config_mistakes(deploy, settings, message):
    weir = deploy(
        sign_in={"providers": {"corp": {"issuer": "https://id.example.com", "client_id": "a"} | settings}}
    )
    with pytest.raises(OperatorError, match=rf"mcpweir.yaml:\d+.*{re.escape(message)}"):
        Config.load(weir.config_path)
