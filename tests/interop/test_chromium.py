import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from mcpweir import run_campaign
from mcpweir_core.findings.formats import ReportFormat
from mcpweir_core.findings.severity import Severity
from tests.fuzz.campaigns import notebook
from tests.support.chromium import check_layout, keep_picture, launched
from tests.support.deployment import ALLOW_ALL, PASSWORD
from tests.support.fleet import POLICY, fleet
from tests.support.raw_client import RawClient, text_of
from tests.support.recording import recording
from tests.support.servers import serving

LARGE_REFUND = (
    "{id: large, tools: [shop/refund], effect: ask, approvers: [group:finance], reason: It is large.}"
)


@pytest.fixture(scope="module")
def weir(deploy_for_module):
    return deploy_for_module(name="Example Corp").start()


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture(scope="module")
def callback():
    """On another site than the issuer, as a real client's is."""
    with serving(HTMLResponse("<h1>Back in the client</h1>"), lifespan="off") as port:
        yield f"http://localhost:{port}/callback"


@pytest.mark.parametrize(("scheme", "width"), [("light", 900), ("dark", 900), ("light", 340)])
def test_sign_in_and_consent(weir, host, chromium, callback, scheme, width):
    client_id = host.client_document(redirect_uris=["http://localhost/callback"])
    flow = weir.flow(client_id=client_id, redirect_uri=callback, scope="openid billing:read billing:write")
    page = chromium.new_page(color_scheme=scheme, viewport={"width": width, "height": 760})
    complaints = []
    page.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))

    page.goto(flow.url)
    check_layout(page, f"sign-in-{scheme}-{width}")
    page.get_by_label("User name").fill(weir.user)
    page.get_by_label("Password").fill("not the password")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The user name or password is wrong.")
    check_layout(page, f"wrong-password-{scheme}-{width}")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()

    expect(page.get_by_role("heading")).to_contain_text("to use billing?")
    check_layout(page, f"consent-{scheme}-{width}")
    page.get_by_role("button", name="Allow").click()
    expect(page.get_by_role("heading")).to_have_text("Back in the client")
    flow.code = httpx2.URL(page.url).params["code"]
    assert flow.tokens()["scope"] == "openid billing:read billing:write"

    page.goto(weir.flow(client_id=client_id, redirect_uri="https://evil.example/").url)
    expect(page.get_by_role("alert")).to_be_visible()
    check_layout(page, f"error-{scheme}-{width}")
    assert complaints == []


@pytest.mark.parametrize(("scheme", "width"), [("light", 900), ("dark", 900), ("light", 340)])
def test_second_person_signs_in_and_approves(deploy, chromium, scheme, width):
    policy = f"{ALLOW_ALL[:-1]}, {LARGE_REFUND}]"
    arguments = {"order_id": "order_5be1" * 5, "amount": 300, "note": "<img src=x> for p\u0430ypal\u202e"}
    with recording({"refund": {"type": "object"}}) as upstream:
        weir = deploy(
            name="Example Corp", servers={"shop": {"upstream": upstream.url}}, policy=policy
        ).start()
        client = RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop", weir.add_user("staff")))
        link = re.search(r"http://\S+", text_of(client.call("refund", **arguments)))[0]
        page = chromium.new_page(color_scheme=scheme, viewport={"width": width, "height": 760})

        page.goto(link)
        page.get_by_label("User name").fill(weir.add_user("finance"))
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Approve this call to shop/refund?")
        page.goto(f"{weir.url}/approvals")
        check_layout(page, f"approvals-{scheme}-{width}")
        page.get_by_role("link", name="shop/refund").click()
        shown = page.locator("pre").inner_text()
        assert (json.loads(shown), "\\u202e" in shown, upstream.received) == (arguments, True, [])
        check_layout(page, f"approval-{scheme}-{width}")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("heading")).to_have_text("You approved the call")
        check_layout(page, f"approved-{scheme}-{width}")

        assert [client.call("refund", **arguments).get("isError") for _ in range(2)] == [None, True]


def test_hostile_name_stays_text_and_deny_returns_to_the_client(weir, chromium, callback):
    name = "<img src=x onerror=alert(1)> Your Bank " + "W" * 80
    client_id = weir.register(client_name=name, redirect_uris=[callback]).json()["client_id"]
    page = chromium.new_page(viewport={"width": 900, "height": 760})
    page.context.add_cookies(
        [{"name": n, "value": v, "url": weir.url} for n, v in weir.browser.cookies.items()]
    )
    page.goto(weir.flow(client_id=client_id, redirect_uri=callback).url)
    expect(page.get_by_text("<img src=x onerror=alert(1)>")).to_be_visible()
    check_layout(page, "consent-unverified")
    page.get_by_role("button", name="Deny").click()
    expect(page).to_have_url(re.compile("error=access_denied"))


def test_pages_cannot_be_framed(weir, chromium):
    page = chromium.new_page()
    with serving(HTMLResponse(f'<iframe src="{weir.url}/"></iframe>'), lifespan="off") as port:
        page.goto(f"http://127.0.0.1:{port}/")
    assert page.frames[1].url.startswith("chrome-error:")


@pytest.fixture(scope="module")
def fuzz_report():
    faults = ["handle-cross-user", "handle-predictable"]
    # In a thread, since the browser's driver has an event loop in this one.
    with notebook(*faults) as (_, url, usual), ThreadPoolExecutor() as pool:
        report = pool.submit(run_campaign, url, checks=faults, **usual).result()
    return ReportFormat.HTML.render(report, Severity.MEDIUM)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1100), ("dark", 1100), ("light", 380)])
def test_the_fuzzers_report(fuzz_report, chromium, scheme, width):
    page = chromium.new_page(color_scheme=scheme, viewport={"width": width, "height": 760})
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.set_content(fuzz_report)
    expect(page.locator("svg .handle", has_text="note_id")).to_be_visible()
    expect(page.locator("svg .flawed", has_text="update_note")).to_be_visible()
    expect(page.locator("details[open] ol li", has_text="bob").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert complaints == []
    keep_picture(page, f"fuzz-{scheme}-{width}")


@pytest.fixture(scope="module")
def audit_report(deploy_for_module):
    waiver = (
        "{requirement: destructive-asks, server: files, reason: It is being replaced., until: 2099-01-01}"
    )
    with fleet(deploy_for_module) as weir, ThreadPoolExecutor() as pool:
        weir.config_path.with_name("policy.yaml").write_text(f"{POLICY}\naudit: {{waivers: [{waiver}]}}")
        page = weir.config_path.with_name("report.html")
        pool.submit(weir.command, "audit", "--format=html", f"--output={page}", exit_code=1).result()
    return page


@pytest.mark.parametrize(("scheme", "width"), [("light", 1100), ("dark", 380)])
def test_the_audits_grid_leads_to_evidence(audit_report, chromium, scheme, width):
    page = chromium.new_page(color_scheme=scheme, viewport={"width": width, "height": 760})
    page.goto(audit_report.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    keep_picture(page, f"audit-{scheme}-{width}")
    page.locator("tr", has_text="no-injection").locator(".failed a").click()
    page.locator("details:has(:target) .behind a").click()
    expect(page.locator("details:has(:target)")).to_contain_text("server.py:9")
    expect(page.locator("details:has(:target) b", has_text="Fix")).to_be_in_viewport()
