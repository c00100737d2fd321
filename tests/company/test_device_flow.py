from concurrent.futures import ThreadPoolExecutor

import pytest

from mcpweir.demo.browser import Browser, Page
from mcpweir_authz.clients.profile import DEVICE_GRANT
from mcpweir_core.durations import MINUTE
from mcpweir_core.encoding import digest
from tests.support.deployment import WIKI, claims_of, error_of
from tests.support.devices import Device
from tests.support.provider import press


@pytest.fixture
def weir(stored_weir):
    return stored_weir


def test_a_terminal_waits_until_its_user_agrees(weir, clock):
    device = Device(weir, scope="openid billing:write")
    assert [error_of(device.poll())[1] for _ in range(2)] == ["authorization_pending", "slow_down"]
    clock.shift(device.codes["interval"])
    assert error_of(device.poll()) == (400, "authorization_pending")
    page = device.consent_page(weir.browser, f" {device.codes['user_code'].lower().replace('-', ' ')} ")
    assert "whoever has that device will act as you" in page.text
    assert error_of(device.poll())[1] == "slow_down"
    weir.browser.submit(page, decision="allow")
    tokens = device.poll().json()
    assert (tokens["scope"], claims_of(tokens["id_token"])["sub"]) == (
        "openid billing:write",
        claims_of(tokens["access_token"])["sub"],
    )
    assert weir.refresh(tokens["refresh_token"], **device.client).status_code == 200


def test_a_code_is_spent_once_and_only_by_its_client(weir):
    device = Device(weir).decide()
    assert error_of(device.poll(**Device(weir).client)) == (400, "invalid_grant")
    with ThreadPoolExecutor(8) as pool:
        assert (
            sorted(each.status_code for each in pool.map(lambda _: device.poll(), range(8)))
            == [200] + [400] * 7
        )
    assert device.consent_page(weir.browser).status_code == 400


def test_a_device_code_is_no_authorization_code(weir):
    registered = weir.register(grant_types=[DEVICE_GRANT, "authorization_code"]).json()
    device = Device(weir, {"client_id": registered["client_id"]}).decide()
    for code in (device.codes["device_code"], f"device:{digest(device.codes['device_code'])}"):
        assert (
            weir.token(
                grant_type="authorization_code", code=code, code_verifier="v" * 43, **device.client
            ).status_code
            == 400
        )
    assert "refresh_token" not in device.poll().json()


def test_denied_expired_and_revoked_requests_give_nothing(weir, clock):
    browser = weir.browser_of(name := weir.add_user("staff"))
    denied, late, revoked = Device(weir).decide("deny"), Device(weir), Device(weir).decide(browser=browser)
    weir.command("revoke", "--user", name)
    assert [error_of(each.poll())[1] for each in (denied, revoked)] == ["access_denied", "invalid_grant"]
    clock.shift(11 * MINUTE)
    assert (error_of(late.poll())[1], late.consent_page(weir.browser).status_code) == ("expired_token", 400)


def test_a_person_can_revoke_a_device_that_has_yet_to_fetch_its_tokens(weir):
    browser = weir.browser_of(weir.add_user("staff"))
    device = Device(weir).decide(browser=browser)
    press(browser, browser.get(weir.url), "/account/revoke", grants="all")
    assert error_of(device.poll()) == (400, "invalid_grant")


def test_only_a_signed_in_person_of_the_right_group_can_try_codes_and_only_a_few(weir):
    device, browser = Device(weir), weir.browser_of(weir.add_user())
    assert Page(Browser().get(device.codes["verification_uri"])).heading == "Sign in"
    assert "in no group" in device.consent_page(browser).text
    assert {device.consent_page(browser, "BBBB-BBBB").status_code for _ in range(10)} == {400}
    assert device.consent_page(browser).status_code == 429


def test_a_client_must_have_the_grant(weir):
    added = weir.add_client("--server=wiki", "--device-flow", "--public")
    assert error_of(Device(weir, {"client_id": weir.client_id}).answer) == (400, "unauthorized_client")
    assert error_of(Device(weir, added).answer) == (400, "invalid_target")
    assert "refresh_token" in Device(weir, added, resource=WIKI).decide().poll().json()


@pytest.mark.parametrize("clients", [{"device_flow": False}, {"allow_domains": ["example.com", "127.0.0.1"]}])
def test_a_list_of_domains_is_not_bypassed_by_a_device(deploy, host, clients):
    weir = deploy().start()
    grants = [DEVICE_GRANT, "authorization_code"]
    ids = [weir.register(grant_types=grants).json()["client_id"], host.client_document(grant_types=grants)]
    assert [Device(weir, {"client_id": each}).answer.status_code for each in ids] == [200, 200]
    weir.restart(clients=clients)
    assert {error_of(Device(weir, {"client_id": each}).answer) for each in ids} == {
        (400, "unauthorized_client")
    }
