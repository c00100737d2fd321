import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcpweir.demo.browser import Browser, Page
from mcpweir_authz import passwords
from mcpweir_core.durations import HOUR, MINUTE
from mcpweir_core.storage.counters import Limit
from tests.support.deployment import BILLING, PASSWORD, WIKI


def sign_in(weir, name, password=PASSWORD, browser=None):
    browser = browser or Browser()
    return browser.submit(browser.get(f"{weir.url}/"), username=name, password=password)


def test_every_page_is_unframeable_uncached_and_self_contained(weir):
    pages = [
        weir.flow(Browser()).start(),
        weir.flow().start(),
        weir.flow(client_id="x").start(),
        weir.http.get("/no"),
    ]
    assert [page.status_code for page in pages] == [200, 200, 400, 404]
    for page in pages:
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert (page.headers["x-frame-options"], page.headers["cache-control"]) == ("DENY", "no-store")
        assert not re.search(r"<script|<link|<img|\bsrc=|url\(", page.text)


def test_consent_names_real_host_redirect_host_server_and_scopes(weir, host):
    url = host.client_document(client_name="Trusted Editor", redirect_uris=["https://app.example/cb"])
    page = weir.flow(client_id=url, redirect_uri="https://app.example/cb", scope="billing:write").start()
    assert Page(page).heading == f"Allow {host.origin.removeprefix('https://')} to use billing?"
    shown = re.sub(r"<[^>]*>", "", page.text)
    for text in (
        "Calls itself “Trusted Editor”",
        "app.example",
        BILLING,
        "billing:write",
        "cancel invoices",
        weir.user,
    ):
        assert text in shown
    assert "Warning" not in shown


def test_client_name_stays_text_and_a_loopback_client_gets_a_warning(weir):
    name = '<img src=x onerror="alert(1)">\u202e\x1b[2J{{7*7}}'
    page = weir.flow(client_id=weir.register(client_name=name).json()["client_id"]).start()
    assert Page(page).heading == "Allow an unverified application to use billing?"
    assert "&lt;img src=x onerror=&#34;alert(1)&#34;&gt;[2J{{7*7}}" in page.text
    assert "any local program could claim" in page.text


def test_consent_form_cannot_be_forged_or_altered(weir):
    own = Page(weir.flow().start())
    theirs = Page(weir.flow(weir.browser_of(weir.add_user("finance"))).start())
    other_request = Page(weir.flow(resource=WIKI).start()).fields["request"]
    allow = own.fields | {"decision": "allow"}
    for browser, fields, headers in [
        (weir.browser, allow | {"csrf": ""}, {}),
        (weir.browser, allow | {"csrf": "é"}, {}),
        (weir.browser, theirs.fields | {"decision": "allow"}, {}),
        (weir.browser, allow | {"request": other_request}, {}),
        (weir.browser, allow | {"scope": "billing:write"}, {}),
        (weir.browser, allow, {"Origin": "https://evil.example"}),
        (weir.browser, allow, {"Origin": "null"}),
        (weir.browser, allow, {"Sec-Fetch-Site": "same-site"}),
        (Browser(), allow, {}),
    ]:
        assert browser.post(own.action, data=fields, headers=headers).status_code == 403
    assert weir.browser.get(own.action, params=allow).status_code == 405
    assert weir.browser.post(own.action, data=allow, headers={"Origin": weir.url}).status_code == 303


def test_sign_in_is_accepted_only_from_the_browser_that_started_it(weir):
    page, victim = Page(weir.flow(Browser()).start()), Browser()
    victim.get(f"{weir.url}/")
    response = victim.post(page.action, data=page.fields | {"username": weir.user, "password": PASSWORD})
    assert response.status_code == 403
    assert "set-cookie" not in response.headers


def test_each_client_needs_consent_of_its_own(weir):
    weir.flow().tokens()
    assert Page(weir.flow(client_id=weir.register().json()["client_id"]).start()).heading.startswith("Allow")


@pytest.mark.parametrize(
    "path",
    ["//evil.example", "/\\evil.example", "/\t/evil.example", "https://evil.example", "evil", "/a\r\nb: c"],
)
def test_return_path_must_be_local(weir, path):
    browser = Browser()
    page = Page(browser.get(f"{weir.url}/sign-in", params={"next": path}))
    fields = page.fields | {"username": weir.user, "password": PASSWORD}
    assert browser.post(page.action, data=fields | {"next": path}).status_code == 403
    assert browser.post(page.action, data=fields).headers["location"] == "/"


def test_passwords_are_hashed_at_the_cost_that_rfc_9106_advises(real_hasher):
    assert real_hasher.hash(PASSWORD).startswith("$argon2id$v=19$m=65536,t=3,p=4$")


def test_wrong_password_and_unknown_name_look_alike(weir):
    answers = [sign_in(weir, name, "wrong password") for name in (weir.add_user(), "nobody")]
    assert {answer.status_code for answer in answers} == {400}
    assert all("The user name or password is wrong." in answer.text for answer in answers)


def test_name_and_password_are_read_as_people_type_them(weir):
    weir.command("user", "add", "Zoë@Example.com", "--password-stdin", stdin="\ufeffcaf\u00e9 au lait\r\n")
    assert Page(sign_in(weir, " zoe\u0308@example.COM ", "cafe\u0301 au lait")).heading == "You are signed in"


def test_guessing_is_throttled_even_in_parallel(stored_weir, clock):
    weir, name = stored_weir, stored_weir.add_user()
    with ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: sign_in(weir, name.upper(), "wrong").status_code, range(8)))
    assert statuses == [400] * 5 + [429] * 3
    refused = sign_in(weir, name)
    assert (refused.status_code, int(refused.headers["retry-after"]) > 0) == (429, True)
    assert sign_in(weir, weir.add_user()).status_code == 200
    clock.shift(15 * MINUTE)
    assert sign_in(weir, name).status_code == 200


def test_one_address_cannot_lock_a_person_out_and_the_operator_can_unlock(deploy):
    weir = deploy(trusted_proxies=["127.0.0.1"]).start_process()
    stranger, person = Browser(), Browser()
    stranger.headers["X-Forwarded-For"], person.headers["X-Forwarded-For"] = "2001:db8::1", "198.51.100.2"
    assert {sign_in(weir, weir.user, "wrong", stranger).status_code for _ in range(5)} == {400}
    stranger.headers["X-Forwarded-For"] = "2001:db8::2"
    assert sign_in(weir, weir.user, browser=stranger).status_code == 429
    assert sign_in(weir, weir.user, browser=person).status_code == 200
    weir.command("user", "edit", weir.user, "--unlock")
    assert sign_in(weir, weir.user, browser=stranger).status_code == 200


def test_spraying_many_names_is_throttled_but_success_is_not(deploy, monkeypatch):
    monkeypatch.setattr(passwords, "PER_ADDRESS", Limit(2, 60))
    weir = deploy().start()
    assert [sign_in(weir, weir.user).status_code for _ in range(3)] == [200] * 3
    assert [sign_in(weir, f"name{index}").status_code for index in range(3)] == [400, 400, 429]


def test_session_ends_on_sign_out_and_after_8_hours(weir, clock):
    leaving, staying, copy = weir.browser_of(weir.user), weir.browser_of(weir.user), Browser()
    copy.cookies = dict(leaving.cookies)
    assert Page(weir.flow(copy).start()).heading.startswith("Allow")
    leaving.submit(leaving.get(f"{weir.url}/"))
    assert Page(weir.flow(copy).start()).heading == "Sign in"
    clock.shift(8 * HOUR + 1)
    assert Page(weir.flow(staying).start()).heading == "Sign in"


def test_cookies_are_locked_to_the_host_under_https(deploy):
    cookie = deploy(issuer="https://auth.example.com").start().http.get("/").headers["set-cookie"]
    assert cookie.startswith("__Host-")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(cookie.split("; "))
