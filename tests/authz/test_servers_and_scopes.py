import pytest

from tests.support.deployment import BILLING, CALLBACK, SERVERS, WIKI, claims_of, error_of, query_of


@pytest.fixture(scope="module")
def staff(weir):
    return weir.browser_of(weir.add_user("staff"))


@pytest.mark.parametrize(
    ("asked", "granted"),
    [
        (None, "billing:read"),
        ("", "billing:read"),
        ("offline_access", "billing:read"),
        ("billing:write", "billing:write"),
        ("billing:write offline_access admin billing:write", "billing:write"),
        ("openid email profile", "openid profile billing:read"),
        ("profile billing:read", "billing:read"),
        ("unheard-of", "billing:read"),
    ],
)
def test_scopes_are_defaulted_or_narrowed_and_returned(weir, asked, granted):
    tokens = weir.flow(scope=asked).tokens()
    assert tokens["scope"] == claims_of(tokens["access_token"])["scope"] == granted
    assert "refresh_token" in tokens


def test_group_gets_only_its_scopes(weir, staff):
    assert weir.flow(staff, scope="billing:read billing:write").tokens()["scope"] == "billing:read"
    assert query_of(weir.flow(staff, scope="billing:write").start())["error"] == "invalid_scope"


def test_server_with_groups_admits_only_them(weir):
    outsider = weir.browser_of(weir.add_user("Staff"))
    assert query_of(weir.flow(outsider).start())["error"] == "access_denied"
    assert claims_of(weir.flow(outsider, resource=WIKI).tokens()["access_token"])["aud"] == WIKI


def test_consent_grants_no_more_than_the_page_showed(weir):
    name = weir.add_user("staff")
    flow = weir.flow(weir.browser_of(name), scope="billing:read billing:write")
    page = flow.start()
    weir.command("user", "edit", name, "--group=finance")
    flow.code = query_of(flow.browser.submit(page, decision="allow"))["code"]
    assert flow.tokens()["scope"] == "billing:read"


@pytest.mark.parametrize(
    ("spelling", "registered"),
    [
        ("https://BILLING.Example.com/mcp", BILLING),
        ("HTTPS://billing.example.com:443/mcp", BILLING),
        ("https://billing.example.com/mcp/", BILLING),
        ("https://wiki.example.com/", WIKI),
        ([WIKI, f"{WIKI}/"], WIKI),
    ],
)
def test_token_carries_the_registered_spelling(weir, spelling, registered):
    tokens = weir.flow(resource=spelling).tokens()
    refreshed = weir.refresh(tokens["refresh_token"], resource=spelling).json()
    assert (
        claims_of(tokens["access_token"])["aud"] == claims_of(refreshed["access_token"])["aud"] == registered
    )


@pytest.mark.parametrize(
    "resource",
    [
        None,
        [BILLING, WIKI],
        "https://billing.example.com",
        "https://billing.example.com/MCP",
        "https://billing.example.com/mcp/more",
        "https://billing.example.com/mcp#part",
        "https://billing.example.com:8443/mcp",
        "https://billing.example.com@evil.example/mcp",
        "http://billing.example.com/mcp",
        "billing",
        "http://[",
    ],
)
def test_request_must_mean_exactly_one_registered_server(weir, resource):
    assert query_of(weir.flow(resource=resource).start())["error"] == "invalid_target"


@pytest.mark.parametrize("settings", [{"servers": {"wiki": SERVERS["wiki"]}}, {"default_server": "wiki"}])
def test_no_resource_means_the_only_or_the_default_server(deploy, settings):
    weir = deploy(**settings).start()
    assert claims_of(weir.flow(resource=None).tokens()["access_token"])["aud"] == WIKI


def test_added_client_is_held_to_its_servers_and_scopes(weir):
    client_id = weir.add_client(
        "--server=billing", "--scope=billing:read", "--public", f"--redirect-uri={CALLBACK}"
    )["client_id"]
    assert query_of(weir.flow(client_id=client_id, resource=WIKI).start())["error"] == "invalid_target"
    assert (
        weir.flow(client_id=client_id, scope="billing:read billing:write").tokens()["scope"] == "billing:read"
    )


def test_refresh_follows_a_changed_config(deploy):
    weir = deploy().start()
    billing, wiki = weir.flow(scope="billing:read billing:write").tokens(), weir.flow(resource=WIKI).tokens()
    weir.restart(servers={"billing": SERVERS["billing"] | {"groups": {"finance": ["billing:read"]}}})
    assert error_of(weir.refresh(wiki["refresh_token"])) == (400, "invalid_grant")
    billing = weir.refresh(billing["refresh_token"]).json()
    assert billing["scope"] == "billing:read"
    weir.restart(servers={"billing": SERVERS["billing"] | {"groups": ["staff"]}})
    assert error_of(weir.refresh(billing["refresh_token"])) == (400, "invalid_grant")
