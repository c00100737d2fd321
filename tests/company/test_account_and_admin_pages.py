import re
import time

import pyotp
import pytest

from mcpweir.demo.browser import Browser, Page
from mcpweir_core.durations import MINUTE
from tests.support.deployment import PASSWORD, SERVERS, claims_of
from tests.support.provider import press
from tests.support.raw_client import RawClient, text_of
from tests.support.servers import eventually

POLICY = """
version: 1
rules:
  - {id: all, tools: [shop/*], effect: allow}
  - {id: second-person, tools: [shop/write], effect: ask, approvers: [group:finance]}
"""


@pytest.fixture(scope="module")
def weir(deploy_for_module, new_database, upstream):
    weir = deploy_for_module(
        database=new_database(),
        servers=SERVERS | {"shop": {"upstream": upstream.url}},
        policy=POLICY,
        sign_in={"admin_group": "admins", "require_second_factor": ["admins", "approvers"]},
    ).start()
    weir.admin = weir.browser_of(weir.add_user("admins"))
    enrol(weir, weir.admin)
    yield weir
    weir.stop()


def enrol(weir, browser):
    page = browser.get(f"{weir.url}/second-factor")
    app = pyotp.TOTP(Page(page).fields["secret"])
    assert (
        "A code from your authenticator app" in browser.submit(page, code=app.now(), password=PASSWORD).text
    )
    return app


def code_page(weir, name):
    browser = Browser()
    return browser, browser.submit(browser.get(weir.url), username=name, password=PASSWORD)


def next_code(app):
    return app.at(int(time.time()), counter_offset=1)


def test_a_user_sees_and_revokes_only_their_own_clients(weir):
    browser, hostile = (
        weir.browser_of(weir.add_user("staff")),
        weir.register(client_name="<b>Editor").json()["client_id"],
    )
    tokens = [
        weir.flow(each, client_id=hostile).tokens()["access_token"]
        for each in (browser, browser, browser, weir.browser)
    ]
    ids, home = [claims_of(token)["grant_id"] for token in tokens], browser.get(weir.url)
    assert ([each in home.text for each in ids], "&lt;b&gt;Editor" in home.text) == (
        [True, True, True, False],
        True,
    )
    assert press(browser, home, "/account/revoke", grant=ids[1], csrf="forged").status_code == 403
    for grant in (ids[0], ids[3]):
        press(browser, home, "/account/revoke", grant=grant)
    assert list(map(weir.accepts, tokens)) == [False, True, True, True]
    press(browser, home, "/account/revoke", grants="all")
    assert list(map(weir.accepts, tokens)) == [False, False, False, True]


def test_a_password_alone_no_longer_signs_in(weir):
    name = weir.add_user("staff")
    earlier, app = weir.browser_of(name), enrol(weir, weir.browser_of(name))
    browser, page = code_page(weir, name)
    for each in (earlier, browser):
        assert {
            Page(each.get(url)).heading for url in (weir.url, weir.flow().url, f"{weir.url}/second-factor")
        } == {"Sign in"}
    assert [
        browser.submit(page, code=code).status_code
        for code in ("", "١٢٣٤٥٦", app.at(int(time.time()), counter_offset=-1))
    ] == [400] * 3
    code = next_code(app)
    assert Page(browser.submit(page, code=f"{code[:3]} {code[3:]}")).heading == "You are signed in"
    browser, page = code_page(weir, name)
    assert browser.submit(page, code=code).status_code == 400


def test_codes_cannot_be_guessed_by_signing_in_again(weir, clock):
    name = weir.add_user()
    app = enrol(weir, weir.browser_of(name))
    for _ in range(5):
        browser, page = code_page(weir, name)
        assert browser.submit(page, code="abcdef").status_code == 400
    assert browser.submit(page, code=next_code(app)).status_code == 429
    weir.command("user", "edit", name, "--unlock")
    clock.shift(6 * MINUTE)
    assert Page(browser.submit(page, code=app.now())).heading == "Sign in"
    weir.command("user", "edit", name, "--reset-second-factor")
    weir.browser_of(name)


def test_adding_needs_the_password_and_removing_needs_a_code(weir):
    browser = weir.browser_of(name := weir.add_user())
    page = browser.get(f"{weir.url}/second-factor")
    code = pyotp.TOTP(Page(page).fields["secret"]).now()
    assert [
        browser.submit(page, **typed).status_code
        for typed in ({"code": code, "password": "x"}, {"code": "1", "password": PASSWORD})
    ] == [400, 400]
    app, page = enrol(weir, browser), browser.get(f"{weir.url}/second-factor")
    assert (
        browser.submit(page, code="1").status_code,
        browser.submit(page, code=next_code(app)).status_code,
    ) == (400, 200)
    weir.browser_of(name)


def test_admins_and_approvers_need_their_second_factor(weir):
    client = RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop", weir.add_user()))
    link = re.search(r"http://\S+", text_of(client.call("write")))[0]
    browser = weir.browser_of(weir.add_user("finance", "admins"))
    assert {Page(browser.get(url)).heading for url in (link, f"{weir.url}/admin")} == {
        "You need a second factor"
    }
    enrol(weir, browser)
    browser.submit(browser.get(link), decision="approve")
    assert (client.call("write").get("isError"), browser.get(f"{weir.url}/admin").status_code) == (None, 200)


def test_the_overview_shows_what_was_decided_and_no_argument(weir):
    def totals():
        return [
            int(each)
            for each in re.findall(r"<strong>(\d+)</strong>", weir.admin.get(f"{weir.url}/admin").text)
        ]

    client = RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop", name := weir.add_user()))
    client.call("first")
    eventually(lambda: "shop/<bdi>first" in weir.admin.get(f"{weir.url}/admin").text)
    before = totals()
    for tool in ("read", "read", "read", "write", "<i>", "<i>"):
        client.call(tool, note="private words")
    eventually(lambda: [now - then for now, then in zip(totals(), before, strict=True)] == [3, 1, 2])
    page = weir.admin.get(f"{weir.url}/admin", params={"find": name}).text
    assert (
        "private words" in page,
        "<i>" in page,
        "group:finance" in page,
        f"Revoke user {name}" in page,
    ) == (False, False, True, True)


@pytest.mark.parametrize("target", ["grant", "user", "client", "server"])
def test_an_admin_revokes(weir, target):
    user, client_id = weir.add_user("staff"), weir.register().json()["client_id"]
    token = weir.flow(weir.browser_of(user), client_id=client_id).tokens()["access_token"]
    name = {"grant": claims_of(token)["grant_id"], "user": user, "client": client_id, "server": "billing"}[
        target
    ]
    link = f"/admin/revoke?target={target}&amp;name={name}"
    assert link in weir.admin.get(f"{weir.url}/admin", params={"find": name}).text
    page = weir.admin.get(weir.url + link.replace("&amp;", "&"))
    assert weir.accepts(token)
    weir.admin.submit(page)
    assert (weir.accepts(token), weir.records("revoked")[-1]["subject"]) == (False, f"{target} {name}")


def test_nobody_else_gets_in(weir):
    browser, url = (
        weir.browser_of(name := weir.add_user("admins")),
        f"{weir.url}/admin/revoke?target=server&name=wiki",
    )
    enrol(weir, browser)
    page = browser.get(url)
    assert [each.get(url).status_code for each in (weir.browser, browser)] == [403, 200]
    assert [weir.browser.submit(page).status_code, browser.submit(page, name="billing").status_code] == [
        403,
        403,
    ]
    assert [
        browser.get(url.replace(*change)).status_code for change in (("wiki", "other"), ("server", "issuer"))
    ] == [404, 400]
    weir.command("user", "edit", name, "--remove-group", "admins")
    assert browser.submit(page).status_code == 403
