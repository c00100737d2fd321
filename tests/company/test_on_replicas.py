"""The company's flows behind a round-robin nginx: in Chromium, and racing across the two replicas."""

import itertools
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pyotp
import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from mcpweir_authz.clients.profile import ASSERTION_GRANT, DEVICE_GRANT, EXCHANGE_GRANT
from mcpweir_authz.grants.token_exchange import ACCESS_TYPE
from tests.support.chromium import check_layout, launched
from tests.support.deployment import BILLING, PASSWORD, SERVERS, claims_of
from tests.support.devices import Device
from tests.support.proofs import ProofKey
from tests.support.provider import GROUPS
from tests.support.raw_client import RawClient, text_of
from tests.support.servers import eventually, serving

LOOKS = pytest.mark.parametrize(("scheme", "width"), [("light", 1100), ("dark", 340)])
POLICY = """
version: 1
rules:
  - {id: everyone, tools: ["*/*"], effect: allow}
  - {id: second-person, tools: [shop/write], effect: ask, approvers: [group:finance]}
"""


@pytest.fixture(scope="module")
def weir(deploy_replicas, provider, upstream):
    weir = deploy_replicas(name="Example Corp", policy=POLICY)
    weir.account = provider.for_account(weir, "calendar")
    calendar = {"upstream": upstream.url, "groups": ["staff"], "account": weir.account}
    weir.configure(
        servers=SERVERS | {"calendar": calendar, "shop": {"upstream": upstream.url}},
        sign_in={
            "providers": {"corp": provider.for_sign_in(weir, assertion_groups=GROUPS)},
            "admin_group": "admins",
            "require_second_factor": ["admins"],
        },
        workloads={"ci": {"issuer": provider.issuer, "claims": {"sub": "job"}, "servers": ["wiki"]}},
    )
    return weir.start()


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture
def page(chromium, scheme, width):
    page = chromium.new_page(color_scheme=scheme, viewport={"width": width, "height": 760})
    page.look = lambda name: check_layout(page, f"{name}-{scheme}-{width}")
    page.press_button = lambda name: page.get_by_role("button", name=name, exact=True).click()
    yield page
    page.close()


def heading_is(page, text):
    expect(page.get_by_role("heading", level=1)).to_contain_text(text)


def racing(weir, act, count=8):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(act, itertools.islice(itertools.cycle(weir.replicas), count)))


@LOOKS
def test_a_person_signs_in_at_the_provider_connects_an_account_and_leaves(weir, provider, upstream, page):
    subject, url = provider.add_person("engineering"), f"{weir.url}/mcp/calendar"
    with serving(HTMLResponse("<h1>Back in the client</h1>"), lifespan="off") as port:
        callback = f"http://localhost:{port}/callback"
        client_id = weir.register(redirect_uris=[callback], client_name="Example editor").json()["client_id"]
        flow = weir.flow(client_id=client_id, redirect_uri=callback, resource=url)
        page.goto(flow.url)
        page.look("company-sign-in")
        page.press_button("Continue with Corp ID")
        page.locator("[name=login]").fill(subject)
        page.locator("[name=password]").fill("any")
        page.press_button("Sign-in")
        page.press_button("Continue")
        heading_is(page, "to use calendar?")
        page.look("company-consent")
        page.press_button("Allow")
        heading_is(page, "Back in the client")
    flow.code = httpx2.URL(page.url).params["code"]
    client = RawClient(url, flow.tokens()["access_token"])

    page.goto(re.search(r"http://\S+", text_of(client.call("read")))[0])
    page.look("connect")
    page.press_button("Continue to Calendar")
    page.press_button("Continue")
    heading_is(page, "Your Calendar account is connected")
    assert [client.call("read")["content"] for _ in weir.replicas] == [[], []]
    token = upstream.received[-1]["headers"]["authorization"].removeprefix("Bearer ")
    assert provider.subject_of(weir.account, token) == subject

    device = Device(weir)
    page.goto(device.codes["verification_uri"])
    page.get_by_label("Code").fill(device.codes["user_code"])
    page.look("device")
    page.press_button("Continue")
    page.look("device-consent")
    page.press_button("Allow")
    heading_is(page, "The device is connected")
    on_device = device.poll().json()["access_token"]

    page.get_by_role("link", name="See your account").click()
    page.look("account")
    page.press_button("Disconnect")
    eventually(lambda: provider.subject_of(weir.account, token) is None)
    assert [client.call("read")["isError"] for _ in weir.replicas] == [True, True]
    page.locator("li", has_text="Example editor").get_by_role("button").click()
    expect(page.get_by_text("Example editor")).to_have_count(0)
    assert (weir.accepts(client.token), weir.accepts(on_device)) == (False, True)

    page.goto(f"{provider.issuer}/session/end")
    page.press_button("Yes, sign me out")
    heading_is(page, "Sign-out Success")
    assert not weir.accepts(on_device)


@LOOKS
def test_an_admin_adds_a_second_factor_sees_both_replicas_and_revokes(weir, page):
    def sign_in():
        page.get_by_label("User name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.press_button("Sign in")

    name, user = weir.add_user("admins"), weir.add_user()
    client = RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop", user))
    for tool in ("read", "read", "read", "read", "write", "erase"):
        client.call(tool)
    page.goto(f"{weir.url}/admin")
    sign_in()
    page.get_by_role("link", name="Add one").click()
    page.look("second-factor-setup")
    app = pyotp.TOTP(page.locator("figcaption").inner_text().replace(" ", ""))
    page.get_by_label("Code from").fill(app.now())
    page.get_by_label("Your password").fill(PASSWORD)
    page.press_button("Add")
    page.press_button("Sign out")
    sign_in()
    page.get_by_label("Code from").fill(app.at(int(time.time()), counter_offset=1))
    page.look("second-factor")
    page.press_button("Sign in")

    page.get_by_role("link", name="administer").click()
    decisions = page.get_by_role("region", name="Recent decisions").locator("tr", has_text=user)
    eventually(lambda: page.reload() and decisions.count() == 6)
    assert page.locator(".chart rect.asked").count() >= 1
    page.look("admin")
    page.get_by_role("link", name=f"Revoke user {user}").click()
    page.look("admin-revoke")
    page.press_button("Revoke")
    heading_is(page, "You revoked user")
    assert not weir.accepts(client.token)


def test_one_refresh_serves_callers_on_both_replicas(weir, steered, upstream):
    url, browser = f"{weir.url}/mcp/calendar", weir.browser_of(weir.add_user("staff"))
    token, before = (
        weir.flow(browser, resource=url).tokens()["access_token"],
        steered.refreshes_by(weir.account),
    )
    steered.control(lifetime=1)
    steered.connect(weir, browser, "calendar", subject := steered.add_person())
    steered.control(lifetime=3600)
    time.sleep(1)
    upstream.reset()
    results = racing(weir, lambda replica: RawClient(f"{replica.url}/mcp/calendar", token).call("read"), 16)
    (sent,) = {each["headers"]["authorization"].removeprefix("Bearer ") for each in upstream.received}
    assert [each["content"] for each in results] == [[]] * 16
    assert (steered.subject_of(weir.account, sent), steered.refreshes_by(weir.account)) == (
        subject,
        before + 1,
    )


def test_no_device_code_assertion_or_proof_is_spent_twice(weir, provider):
    device, app = Device(weir).decide(), weir.add_client("--server=billing", "--identity-assertions")
    claims = {"sub": "racer", "aud": weir.issuer, "resource": BILLING, "groups": ["engineering"]}
    assertion = provider.sign("oauth-id-jag+jwt", client_id=app["client_id"], **claims)
    key, url = ProofKey(), f"{weir.url}/mcp/shop"
    bound = key.token(weir, grant_type="client_credentials", **weir.add_client("--server=shop")).json()[
        "access_token"
    ]
    headers = key.headers(url, bound)

    def call(replica):
        client = RawClient(f"{replica.url}/mcp/shop", "")
        return client.post(client.body("tools/call", name="read"), headers)

    for act in (
        lambda replica: replica.token(
            grant_type=DEVICE_GRANT, device_code=device.codes["device_code"], **device.client
        ),
        lambda replica: replica.token(grant_type=ASSERTION_GRANT, assertion=assertion, **app),
        call,
    ):
        assert sorted(each.status_code // 100 for each in racing(weir, act)) == [2] + [4] * 7


def test_a_workloads_token_is_exchanged_and_revoked_across_replicas(weir, provider):
    parent = weir.a.token(
        grant_type=ASSERTION_GRANT, assertion=provider.sign(sub="job", aud=weir.issuer)
    ).json()
    subject = {"subject_token": parent["access_token"], "subject_token_type": ACCESS_TYPE}
    child = weir.b.token(grant_type=EXCHANGE_GRANT, **subject, **weir.add_client("--server=wiki")).json()[
        "access_token"
    ]
    assert (claims_of(child)["sub"], weir.accepts(child)) == ("client:workload/ci", True)
    weir.command("revoke", "--client", "workload/ci")
    assert not weir.accepts(child)
