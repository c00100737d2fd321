import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select
from starlette.responses import Response

from mcpweir import OperatorError
from mcpweir.demo.browser import Page
from mcpweir_core.durations import DAY, HOUR
from mcpweir_core.storage import schema
from mcpweir_core.storage.database import Database
from mcpweir_core.storage.master_key import VARIABLE
from tests.support.provider import press
from tests.support.raw_client import ERAS, LINK, RawClient, text_of
from tests.support.recording import result
from tests.support.servers import eventually


def with_vault(weir, provider, upstream, **settings):
    weir.account = provider.for_account(weir, "calendar")
    server = {"upstream": upstream.url, "account": weir.account, "groups": ["staff"]}
    weir.configure(servers={"calendar": server}, **settings)
    return weir.start()


class Person:
    def __init__(self, weir, provider, upstream, era="modern", capabilities=None, browser=None):
        self.weir, self.provider, self.upstream = weir, provider, upstream
        self.name, self.subject = browser or weir.add_user("staff"), provider.add_person()
        self.browser = browser or weir.browser_of(self.name)
        self.renew(era, capabilities)

    def renew(self, era="modern", capabilities=None):
        url = f"{self.weir.issuer}/mcp/calendar"
        self.client = RawClient(
            url, self.weir.flow(self.browser, resource=url).tokens()["access_token"], era, capabilities
        )

    def connect(self):
        answer = self.provider.connect(self.weir, self.browser, "calendar", self.subject)
        assert Page(answer).heading == "Your Calendar account is connected"
        return self

    def token_sent(self):
        self.upstream.reset()
        assert self.client.call("read")["content"] == []
        return self.upstream.received[-1]["headers"]["authorization"].removeprefix("Bearer ")

    def is_in_force(self, token):
        return self.provider.subject_of(self.weir.account, token) == self.subject


def stored(weir):
    with weir.store() as store, store.database.connection() as connection:
        return connection.execute(select(schema.accounts)).all()


@pytest.fixture(scope="module")
def weir(deploy_for_module, new_database, provider, upstream):
    weir = with_vault(deploy_for_module(database=new_database()), provider, upstream)
    yield weir
    weir.stop()


@pytest.fixture
def person(weir, provider, upstream):
    upstream.reset()
    return lambda *arguments: Person(weir, provider, upstream, *arguments)


@pytest.mark.parametrize("era", ERAS)
def test_a_user_connects_through_url_elicitation_within_the_call(weir, person, upstream, era):
    user, links = person(era, LINK), []

    def open_link(question):
        links.append(question["params"]["url"])
        assert upstream.received == []
        user.connect()
        return {"action": "accept"}

    assert user.client.call("read", open_link)["content"] == []
    assert links == [f"{weir.url}/connect/calendar"]
    assert upstream.calls[0].keys().isdisjoint({"requestState", "inputResponses"})
    assert user.is_in_force(user.token_sent())


def test_those_who_cannot_or_will_not_connect_are_told_and_nothing_runs(weir, person, upstream):
    machine = RawClient(
        f"{weir.url}/mcp/calendar", weir.gateway_token("calendar", groups=["staff"]), capabilities=LINK
    )
    assert "a machine has none" in text_of(machine.call("read"))
    for user in (person(), person("modern", LINK)):
        assert user.client.tool_names() == ["read", "write"]
        assert f"{weir.url}/connect/calendar" in text_of(
            user.client.call("read", lambda _: {"action": "decline"})
        )
    assert [each for each in upstream.calls if "name" in each] == []


def test_each_user_has_their_own_token_which_is_nowhere_in_the_clear(weir, person):
    first, second = person().connect(), person().connect()
    tokens = [first.token_sent(), second.token_sent()]
    assert [first.is_in_force(tokens[0]), second.is_in_force(tokens[1]), first.is_in_force(tokens[1])] == [
        True,
        True,
        False,
    ]
    kept = repr(stored(weir)) + weir.command("log", "show") + first.browser.get(weir.url).text
    assert not any(token in kept for token in tokens)


def test_an_account_cannot_be_planted_on_another_user(weir, provider, person):
    attacker, victim = person(), person()
    departure = attacker.browser.submit(attacker.browser.get(f"{weir.url}/connect/calendar"))
    assert (
        victim.browser.get(provider.visit(attacker.browser, departure, attacker.subject)).status_code == 403
    )
    assert victim.client.call("read")["isError"]


def test_racing_callers_share_one_refresh(weir, provider, person, upstream, clock):
    user = person().connect()
    for _ in range(2):  # the second needs the refresh token that the first has rotated
        earlier, refreshes = user.token_sent(), provider.refreshes_by(weir.account)
        clock.shift(HOUR)
        user.renew()
        upstream.reset()
        with ThreadPoolExecutor(16) as pool:
            assert all(
                each["content"] == [] for each in pool.map(lambda _: user.client.call("read"), range(32))
            )
        (sent,) = {each["headers"]["authorization"].removeprefix("Bearer ") for each in upstream.received}
        assert (sent != earlier, user.is_in_force(sent), provider.refreshes_by(weir.account)) == (
            True,
            True,
            refreshes + 1,
        )


def test_a_token_that_the_server_refuses_is_refreshed(person, upstream, clock):
    user = person().connect()
    refused = user.token_sent()
    clock.shift(5)
    upstream.answer = lambda request: (
        Response(status_code=401)
        if refused in upstream.received[-1]["headers"]["authorization"]
        else result(content=[])(request)
    )
    assert user.client.call("read")["content"] == []
    assert user.token_sent() != refused


def test_an_outage_loses_nothing_and_an_ended_grant_asks_to_connect_again(steered, person, clock):
    user = person().connect()
    clock.shift(HOUR)
    user.renew()
    steered.control(failing=["/token"])
    assert user.client.call("read")["code"] == -32603
    steered.control(failing=[])
    clock.shift(5)
    assert user.is_in_force(user.token_sent())
    steered.describe(user.subject)
    clock.shift(HOUR)
    user.renew()
    assert "/connect/calendar" in text_of(user.client.call("read"))


def test_refreshed_tokens_that_wait_for_the_database_outlast_a_new_master_key(
    deploy, provider, upstream, clock, monkeypatch
):
    monkeypatch.delenv(VARIABLE)
    weir, write = with_vault(deploy(), provider, upstream), Database.write_patiently
    user = Person(weir, provider, upstream).connect()

    async def write_late(database, work):
        await asyncio.to_thread(weir.command, "keys", "rotate-master")
        return await write(database, work)

    monkeypatch.setattr(Database, "write_patiently", write_late)
    clock.shift(HOUR)
    user.renew()
    assert user.is_in_force(user.token_sent())
    assert weir.records("keys.master_rotated")


def test_each_way_of_ending_an_account_revokes_it_at_the_provider(deploy, new_database, provider, upstream):
    weir = with_vault(deploy(database=new_database()), provider, upstream)
    people = revoked, removed, leaver, last = [Person(weir, provider, upstream).connect() for _ in range(4)]
    tokens = [each.token_sent() for each in people]

    def in_force():
        return [each.is_in_force(token) for each, token in zip(people, tokens, strict=True)]

    weir.command("revoke", "--user", revoked.name)
    weir.command("user", "remove", removed.name)
    press(leaver.browser, leaver.browser.get(weir.url), "/account/revoke", account="calendar")
    eventually(lambda: in_force() == [False, False, False, True] and len(stored(weir)) == 1)
    assert (leaver.client.call("read")["isError"], last.token_sent()) == (True, tokens[3])
    weir.command("revoke", "--server", "calendar")
    eventually(lambda: not any(in_force()) and not stored(weir))


def test_a_server_that_leaves_the_config_is_retired_with_retries(deploy, steered, upstream, clock):
    weir = with_vault(deploy(), steered, upstream)
    user = Person(weir, steered, upstream).connect()
    token = user.token_sent()
    steered.control(failing=["/token/revocation"])
    weir.restart(servers={})
    eventually(
        lambda: (
            [row.attempts for row in stored(weir)] == [1] and stored(weir)[0].leased_until < time.time() + 5
        )
    )
    assert user.is_in_force(token)
    steered.control(failing=[])
    clock.shift(5)
    weir.restart()
    eventually(lambda: weir.records("account.deleted"))
    assert (user.is_in_force(token), stored(weir)) == (False, [])


def test_an_account_outlasts_a_logout_at_the_identity_provider_only_for_days(
    deploy, provider, upstream, clock
):
    weir = deploy()
    with_vault(
        weir, provider, upstream, sign_in={"providers": {"corp": (corp := provider.for_sign_in(weir))}}
    )
    subject = provider.add_person("engineering")
    user = Person(weir, provider, upstream, browser=provider.sign_in(weir, subject)).connect()
    token = user.token_sent()

    def log_out():
        events = {"http://schemas.openid.net/event/backchannel-logout": {}}
        signed = provider.sign(aud=corp["client_id"], sub=subject, events=events)
        assert weir.http.post("/sign-in/corp/logout", data={"logout_token": signed}).status_code == 200

    log_out()
    user.browser = provider.sign_in(weir, subject)
    user.renew()
    assert user.token_sent() == token
    log_out()
    clock.shift(15 * DAY)
    eventually(lambda: not user.is_in_force(token))


def test_connecting_anew_does_not_cancel_a_revocation(steered, weir, person):
    user = person().connect()
    token, first = user.token_sent(), user.subject
    steered.control(failing=["/token/revocation"])
    press(user.browser, user.browser.get(weir.url), "/account/revoke", account="calendar")
    user.subject = steered.add_person()
    user.connect()
    assert steered.subject_of(weir.account, token) == first
    steered.control(failing=[])
    eventually(lambda: steered.subject_of(weir.account, token) is None)
    assert user.is_in_force(user.token_sent())


def test_pinning_borrows_a_users_account(weir, person):
    user = person()
    with pytest.raises(OperatorError, match="has connected no account"):
        weir.command("pin", "--check", "--user", user.name)
    user.connect()
    assert 'new tool "read"' in weir.command("pin", "--check", "--user", user.name, exit_code=1)
