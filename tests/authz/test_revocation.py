import time

import pytest
import time_machine

from mcpweir.demo.browser import Page
from mcpweir_authz.pages.authorize import AuthorizePages
from tests.support.deployment import PASSWORD, WIKI, claims_of, error_of, query_of


@pytest.fixture
def weir(stored_weir):
    return stored_weir


def introspect(weir, token, client):
    return weir.http.post("/introspect", data={"token": token, **client})


def survivors(weir, tokens):
    """The names of the grants that still work. An access token and its refresh token must agree."""
    refreshed = {
        name: weir.refresh(
            pair["refresh_token"], client_id=claims_of(pair["access_token"])["client_id"]
        ).is_success
        for name, pair in tokens.items()
    }
    assert {name: weir.accepts(pair["access_token"]) for name, pair in tokens.items()} == refreshed
    return {name for name, works in refreshed.items() if works}


@pytest.mark.parametrize(
    ("option", "left"),
    [
        ("--grant", {"same", "other user", "other client", "other server"}),
        ("--user", {"other user"}),
        ("--client", {"other client"}),
        ("--server", {"other server"}),
        ("--all", set()),
    ],
)
def test_revocation_ends_exactly_its_target(weir, host, option, left):
    name, client_id = weir.add_user("staff"), host.client_document()
    browser = weir.browser_of(name)
    tokens = {
        "target": weir.flow(browser, client_id=client_id).tokens(),
        "same": weir.flow(browser, client_id=client_id).tokens(),
        "other user": weir.flow(weir.browser_of(weir.user), client_id=client_id).tokens(),
        "other client": weir.flow(browser).tokens(),
        "other server": weir.flow(browser, client_id=client_id, resource=WIKI).tokens(),
    }
    pending = weir.flow(browser, client_id=client_id)
    assert pending.code
    grant_id = claims_of(tokens["target"]["access_token"])["grant_id"]
    targets = {
        "--grant": [grant_id],
        "--user": [name],
        "--client": [client_id],
        "--server": ["billing"],
        "--all": [],
    }

    weir.command("revoke", option, *targets[option])

    assert survivors(weir, tokens) == left
    assert pending.redeem().is_success == (option == "--grant")
    assert (Page(pending.start()).heading == "Sign in") == (option in ("--user", "--all"))
    assert weir.accepts(weir.flow(weir.browser_of(name), client_id=client_id).tokens()["access_token"])
    vars(weir).pop("browser", None)


@pytest.mark.parametrize("step", [0, -120])
def test_token_issued_in_the_same_second_works_even_if_the_clock_stands_or_steps_back(weir, step):
    machine = weir.add_client("--server=wiki")
    with time_machine.travel(time.time(), tick=False) as clock:
        for _ in range(3):
            before = weir.machine_token(machine).json()["access_token"]
            clock.shift(step)
            weir.command("revoke", "--client", machine["client_id"])
            after = weir.machine_token(machine).json()["access_token"]
            assert (weir.accepts(before), weir.accepts(after)) == (False, True)


@pytest.mark.parametrize(
    ("change", "survives"),
    [
        (["edit", "--group=more"], True),
        (["edit", "--remove-group=extra"], False),
        (["edit", "--password-stdin"], False),
        (["remove"], False),
    ],
)
def test_taking_anything_from_a_user_revokes(weir, change, survives):
    name = weir.add_user("staff", "extra")
    tokens = weir.flow(weir.browser_of(name)).tokens()
    weir.command("user", *change, name, stdin=PASSWORD)
    assert bool(survivors(weir, {"user": tokens})) == survives


@pytest.mark.parametrize(
    ("change", "token_survives", "secret_survives"),
    [
        (["edit", "--group=more"], True, True),
        (["edit", "--remove-group=extra"], False, True),
        (["edit", "--remove-server=billing"], False, True),
        (["edit", "--scope=billing:read"], False, True),
        (["edit", "--rotate-secret"], False, False),
        (["remove"], False, False),
    ],
)
def test_taking_anything_from_a_client_revokes(weir, change, token_survives, secret_survives):
    machine = weir.add_client("--server=wiki", "--server=billing", "--group=staff", "--group=extra")
    token = weir.machine_token(machine, resource=WIKI).json()["access_token"]
    weir.command("client", *change, machine["client_id"])
    assert weir.machine_token(machine, resource=WIKI).is_success == secret_survives
    assert weir.accepts(token) == token_survives


def test_new_user_of_an_old_name_is_another_subject(weir):
    name = weir.add_user("staff")
    old = weir.flow(weir.browser_of(name)).tokens()["access_token"]
    weir.command("user", "remove", name)
    weir.command("user", "add", name, "--group=staff", "--password-stdin", stdin=PASSWORD)
    assert (
        claims_of(weir.flow(weir.browser_of(name)).tokens()["access_token"])["sub"] != claims_of(old)["sub"]
    )
    assert not weir.accepts(old)


def test_open_consent_page_is_void_after_the_user_is_revoked(weir):
    name = weir.add_user("staff")
    flow = weir.flow(weir.browser_of(name))
    page = flow.start()
    weir.command("revoke", "--user", name)
    assert flow.browser.submit(page, decision="allow").status_code == 403


def test_client_revokes_an_access_token_alone_or_a_whole_grant(weir):
    def revoke(token, client_id=weir.client_id):
        return weir.http.post(
            "/revoke", data={"token": token, "client_id": client_id, "token_type_hint": "wrong"}
        )

    first = weir.flow().tokens()
    assert error_of(revoke(first["refresh_token"], weir.register().json()["client_id"])) == (
        400,
        "invalid_grant",
    )
    assert revoke("junk").status_code == revoke(first["access_token"]).status_code == 200
    second = weir.refresh(first["refresh_token"]).json()
    assert (weir.accepts(first["access_token"]), weir.accepts(second["access_token"])) == (False, True)
    assert revoke(second["refresh_token"]).status_code == 200
    assert survivors(weir, {"grant": second}) == set()


def test_introspection_tells_only_the_owner_and_the_servers_own_clients(weir):
    owner = weir.register(token_endpoint_auth_method="client_secret_post").json()
    owner = {name: owner[name] for name in ("client_id", "client_secret")}
    billing, wiki = weir.add_client("--server=billing"), weir.add_client("--server=wiki")
    tokens = weir.flow(client_id=owner["client_id"]).tokens(**owner)
    access, refresh = tokens["access_token"], tokens["refresh_token"]

    answer = introspect(weir, access, billing).json()
    assert answer.items() >= {"active": True, "username": weir.user, **claims_of(access)}.items()
    assert introspect(weir, refresh, owner).json()["active"] is True
    for token, client in [(access, wiki), (refresh, billing), ("junk", owner)]:
        assert introspect(weir, token, client).json() == {"active": False}
    assert error_of(introspect(weir, access, {"client_id": weir.client_id})) == (401, "invalid_client")

    weir.refresh(refresh, **owner)
    assert introspect(weir, refresh, owner).json() == {"active": False}
    weir.command("revoke", "--client", owner["client_id"])
    assert introspect(weir, access, billing).json() == {"active": False}


@pytest.mark.parametrize("race", ["silent approval", "consent"])
def test_revocation_just_before_a_grant_is_stored_still_counts(weir, monkeypatch, race):
    uri, approve = "https://app.example/cb", AuthorizePages._approve
    client = weir.add_client("--server=wiki", f"--redirect-uri={uri}", f"--redirect-uri={uri}/2")
    flow = weir.flow(
        weir.browser_of(weir.user), client_id=client["client_id"], redirect_uri=uri, resource=WIKI
    )
    flow.tokens(**client)

    async def revoke_first(*arguments):
        edit = (
            ("client", "edit", f"--remove-redirect-uri={uri}")
            if race == "consent"
            else ("revoke", "--client")
        )
        weir.command(*edit, client["client_id"])
        return await approve(*arguments)

    monkeypatch.setattr(AuthorizePages, "_approve", revoke_first)
    if race == "consent":
        assert flow.decide().status_code == 403
    else:
        flow.parameters["prompt"] = "none"
        assert query_of(flow.start())["error"] == "consent_required"


def test_server_that_left_the_config_is_revoked_by_its_url(deploy):
    weir = deploy().start()
    tokens = weir.flow(resource=WIKI).tokens()
    weir.configure(servers={})
    weir.command("revoke", "--server", f"{WIKI}/")
    assert survivors(weir, {"wiki": tokens}) == set()
