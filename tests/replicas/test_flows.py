"""Each request lands on another replica than the one before."""

import itertools
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.assertions import ClientKey
from tests.support.deployment import SERVERS, error_of
from tests.support.raw_client import ERAS, FORM, RawClient, messages_of, text_of
from tests.support.recording import Events, recording
from tests.support.servers import eventually

POLICY = """
version: 1
rules:
  - {id: all, tools: ["*/*"], resources: ["*/*"], effect: allow}
  - {id: confirm, tools: ["*/erase"], effect: ask}
  - {id: finance, tools: ["*/refund"], effect: ask, approvers: [group:finance]}
limits:
  - {id: budget, tools: ["*/pay"], sum: args.amount, max: 100, window: 1h}
flow:
  untrusted: [{tools: ["*/read"]}]
  destinations: [{id: recipient, tools: ["*/send"], arguments: [to]}]
"""
TOOLS = {name: {"type": "object"} for name in ("echo", "erase", "refund", "pay", "read", "send")}
ACCEPT = {"action": "accept", "content": {"approve": True}}


@pytest.fixture(scope="module")
def recorders():
    with recording(TOOLS, "modern") as modern, recording(TOOLS, "legacy") as legacy:
        yield {"modern": modern, "legacy": legacy}


@pytest.fixture(scope="module")
def weir(deploy_replicas, recorders):
    """The two start together, on an empty database."""
    servers = SERVERS | {era: {"upstream": recorder.url} for era, recorder in recorders.items()}
    weir = deploy_replicas(servers=servers, policy=POLICY, tokens={"refresh_grace": 0}).start()
    weir.person_token = weir.flow(resource=f"{weir.issuer}/mcp/modern").tokens()["access_token"]
    return weir


@pytest.fixture
def upstream(recorders):
    recorders["modern"].reset()
    return recorders["modern"]


def connect(weir, token=None, era="modern", capabilities=None):
    return RawClient(f"{weir.url}/mcp/modern", token or weir.gateway_token("modern"), era, capabilities)


def at(replica, client):
    client.url = f"{replica.url}/mcp/modern"
    return client


def race(weir, attempt, times=12):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(attempt, itertools.islice(itertools.cycle(weir.replicas), times)))


def approval_in(outcome):
    return re.search(r"/approvals/(\w+)", text_of(outcome))[1]


def test_replicas_that_start_together_make_one_set_of_keys(weir):
    assert weir.command("keys", "list").count("active") == 2
    assert weir.a.http.get("/jwks.json").json()["keys"] == weir.b.http.get("/jwks.json").json()["keys"]


def test_sign_in_consent_code_and_refresh_take_turns(weir):
    tokens = weir.flow().tokens()
    assert weir.accepts(weir.refresh(tokens["refresh_token"]).json()["access_token"])
    ports = weir.served_by()[:10]
    assert len(ports) == 10
    assert all(one != other for one, other in itertools.pairwise(ports))


def test_raced_code_is_redeemed_once(weir):
    flow = weir.flow()
    fields = {name: flow.parameters[name] for name in ("client_id", "redirect_uri")}
    fields |= {"grant_type": "authorization_code", "code": flow.code, "code_verifier": flow.verifier}
    assert Counter(race(weir, lambda replica: replica.token(**fields).status_code)) == {200: 1, 400: 11}


def test_raced_refresh_token_rotates_once_and_its_replay_ends_the_grant_on_both(weir):
    token = weir.flow().tokens()["refresh_token"]
    answers = race(weir, lambda replica: replica.refresh(token, client_id=weir.client_id))
    (winner,) = [answer.json() for answer in answers if answer.status_code == 200]
    assert not weir.accepts(winner["access_token"])
    assert error_of(weir.refresh(winner["refresh_token"])) == (400, "invalid_grant")


def test_raced_client_assertion_passes_once(weir):
    key = ClientKey()
    client = weir.register(token_endpoint_auth_method="private_key_jwt", jwks=key.jwks).json()["client_id"]
    fields = {"token": "any", **key.fields(client, weir.issuer)}
    statuses = race(weir, lambda replica: replica.http.post("/introspect", data=fields).status_code)
    assert Counter(statuses) == {200: 1, 401: 11}


def test_revocation_and_a_new_key_reach_the_other_replica(weir):
    tokens = weir.flow().tokens()
    bearer = {"Authorization": f"Bearer {tokens['access_token']}"}
    weir.command("keys", "rotate")
    newer = weir.a.refresh(tokens["refresh_token"], client_id=weir.client_id).json()
    assert weir.b.accepts(newer["access_token"])
    assert weir.b.http.get("/userinfo", headers=bearer).status_code == 403
    weir.a.http.post("/revoke", data={"token": newer["refresh_token"], "client_id": weir.client_id})
    eventually(lambda: weir.b.http.get("/userinfo", headers=bearer).status_code == 401)


@pytest.mark.parametrize("era", ERAS)
def test_form_is_answered_on_the_other_replica(weir, upstream, era):
    client = connect(weir, weir.person_token, era, FORM)
    assert "isError" not in client.call("erase", lambda _: ACCEPT)
    assert client.call("erase", lambda _: {"action": "decline"})["isError"]
    assert len(upstream.calls) == 1


def test_raced_form_approval_runs_one_call(weir, upstream):
    asked = connect(weir, weir.person_token, capabilities=FORM).call("erase")
    retry = {
        "requestState": asked["requestState"],
        "inputResponses": dict.fromkeys(asked["inputRequests"], ACCEPT),
    }
    race(
        weir,
        lambda replica: connect(replica, weir.person_token, capabilities=FORM).request(
            "tools/call", name="erase", arguments={}, **retry
        ),
    )
    assert len(upstream.calls) == 1


def test_raced_page_approval_is_asked_once_and_runs_one_call(weir, upstream):
    token = weir.gateway_token("modern")
    (approval,) = set(race(weir, lambda replica: approval_in(connect(replica, token).call("refund"))))
    page = weir.browser.get(f"{weir.url}/approvals/{approval}")
    assert weir.browser.submit(page, decision="approve").status_code == 200
    race(weir, lambda replica: connect(replica, token).call("refund"))
    assert len(upstream.calls) == 1


def test_raced_budget_is_not_overspent(weir, upstream):
    token = weir.gateway_token("modern")
    race(weir, lambda replica: connect(replica, token).call("pay", amount=30))
    assert len(upstream.calls) == 3


def test_what_was_read_on_one_replica_restricts_on_the_other(weir, upstream):
    token = weir.gateway_token("modern")
    assert "isError" not in connect(weir.b, token).call("send", to="first@example.com")
    connect(weir.a, token).call("read")
    assert connect(weir.b, token).call("send", to="second@example.com")["isError"]


@pytest.mark.parametrize("era", ERAS)
def test_plain_calls_reach_an_older_server_through_either_replica(weir, era):
    client = RawClient(f"{weir.url}/mcp/legacy", weir.gateway_token("legacy"), era)
    assert [client.call("echo")["content"] for _ in range(4)] == [[]] * 4


def test_session_that_ended_on_one_replica_has_ended_on_the_other(weir, upstream):
    client = at(weir.a, connect(weir, era="legacy"))
    upstream.answer = Events({"method": "notifications/subscriptions/acknowledged", "params": {}})
    with client.verb("GET") as stream:
        with at(weir.b, client).verb("DELETE") as ended:
            assert ended.status_code == 200
        assert at(weir.a, client).request("ping")["error"]["message"].startswith("Session not found")
        assert list(messages_of(stream)) == []


def test_cancellation_reaches_the_replica_that_runs_the_call(weir, upstream):
    client = at(weir.a, connect(weir, era="legacy"))
    progress = {"method": "notifications/progress", "params": {"progressToken": 1, "progress": 1}}
    events = upstream.answer = Events(progress, threading.Event())
    body = client.body("tools/call", name="echo", arguments={}, _meta={"progressToken": 1})
    with client.stream(body) as messages:
        next(messages)
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": body["id"]}}
        assert at(weir.b, client).post(cancel).status_code == 202
        assert events.closed.wait(10)


def test_subscriptions_made_at_once_on_one_replica_reach_the_stream_on_the_other(weir, upstream):
    def acknowledge(request):
        params = {"notifications": request["params"]["notifications"]}
        acknowledged = {"method": "notifications/subscriptions/acknowledged", "params": params}
        return Events(acknowledged, threading.Event())(request)

    def subscribe(uri):
        request = client.options(client.body("resources/subscribe", uri=uri))
        assert "result" in weir.b.http.post("/mcp/modern", **request).json()

    def listened_to():
        return [set(call["notifications"].get("resourceSubscriptions", ())) for call in upstream.calls]

    upstream.answer, uris = acknowledge, {f"doc://{number}" for number in range(4)}
    client = at(weir.a, connect(weir, era="legacy"))
    with client.verb("GET"), ThreadPoolExecutor() as pool:
        list(pool.map(subscribe, uris))
        eventually(lambda: uris in listened_to())


def test_notes_for_other_replicas_are_bounded(weir):
    client = connect(weir, era="legacy")
    stray = {"jsonrpc": "2.0", "id": "unasked", "result": {"text": "x" * 4_000_000}}
    assert [client.post(stray).status_code for _ in range(5)][3] == 202
    assert "16 MiB" in client.post(stray).json()["error"]["message"]
    with client.verb("DELETE") as ended:
        assert ended.status_code == 200


def test_replica_behind_a_policy_change_neither_honours_nor_ends_newer_approvals(weir, upstream):
    def waiting():
        return {each["id"] for each in weir.command("approvals", "list", "--format", "json")}

    token = weir.gateway_token("modern")
    old = approval_in(connect(weir.b, token).call("refund"))
    weir.a.change_policy(POLICY.replace("max: 100", "max: 101"))
    eventually(lambda: old not in waiting())
    weir.a.change_policy(newest := POLICY.replace("max: 100", "max: 102"))
    new = approval_in(connect(weir.a, token).call("refund"))
    weir.command("approvals", "approve", new)

    lagging = approval_in(connect(weir.b, token).call("refund"))
    weir.b.change_policy(POLICY.replace("max: 100", "max: 101"))
    eventually(lambda: lagging not in waiting())
    assert upstream.calls == []
    weir.b.change_policy(newest)
    assert "isError" not in connect(weir.b, token).call("refund")
    assert len(upstream.calls) == 1
