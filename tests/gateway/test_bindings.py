"""Sessions, task ids and request states work only for the caller that they were given to."""

import pytest

from mcpweir_gateway.legacy import sessions
from tests.gateway.conftest import only
from tests.support.raw_client import FORM, TASKS, RawClient
from tests.support.recording import Events, result

QUESTION = {
    "method": "elicitation/create",
    "params": {"message": "Which?", "requestedSchema": {"type": "object"}},
}
TASK = {"taskId": "7", "status": "working", "createdAt": "t", "lastUpdatedAt": "t"}


@pytest.fixture
def tokens(weir, eras):
    """Of one user and client, refreshed; of that user in another client; of another user."""
    resource, browser = f"{weir.url}/mcp/{eras[1]}", weir.browser_of(weir.add_user("staff"))
    first = weir.flow(browser, resource=resource).tokens()
    elsewhere = weir.flow(browser, resource=resource, client_id=weir.register().json()["client_id"]).tokens()
    own = [first["access_token"], weir.refresh(first["refresh_token"]).json()["access_token"]]
    return own, [elsewhere["access_token"], weir.gateway_token(eras[1], weir.add_user("staff"))]


@only(client="legacy")
def test_session_outlasts_a_refresh_but_serves_nobody_else(connect, upstream, tokens):
    (first, refreshed), strangers = tokens
    client = connect(token=first)
    for client.token in strangers:
        assert client.post(client.body("tools/call", name="echo")).status_code == 404
        for verb in ("GET", "DELETE"):
            with client.verb(verb) as response:
                assert response.status_code == 404
    assert upstream.received == []
    client.token = refreshed
    assert client.call("echo")["content"] == []


@only("legacy", "legacy")
def test_session_outlasts_a_restart_on_either_side_until_it_is_ended(deploy, upstream):
    weir = deploy(servers={"shop": {"upstream": upstream.url}}).start()
    client = RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop"), "legacy", version="2025-03-26")
    assert (client.greeting["protocolVersion"], client.greeting["instructions"]) == (
        "2025-03-26",
        "Be careful.",
    )
    weir.restart()
    assert client.call("echo")["content"] == []
    upstream.sessions.clear()
    assert (client.call("echo")["content"], len(upstream.received)) == ([], 2)
    with client.verb("DELETE") as response:
        assert response.status_code == 200
    assert client.post(client.body("ping")).status_code == 404
    assert client.post(client.body("ping"), {"Mcp-Session-Id": None}).status_code == 400
    weir.restart()
    assert (client.post(client.body("ping")).status_code, upstream.sessions) == (404, set())


@only("legacy", "legacy")
def test_a_user_keeps_only_their_newest_sessions(deploy, upstream, monkeypatch):
    monkeypatch.setattr(sessions, "_MAX_PER_USER", 2)
    weir = deploy(servers={"shop": {"upstream": upstream.url}}).start()
    token = weir.gateway_token("shop")
    clients = [RawClient(f"{weir.url}/mcp/shop", token, "legacy") for _ in range(3)]
    weir.restart()
    assert [each.post(each.body("ping")).status_code for each in clients] == [404, 200, 200]


@only(client="modern")
def test_request_state_serves_one_caller_and_one_call(connect, upstream, tokens):
    (first, refreshed), strangers = tokens
    asks = result(resultType="input_required", inputRequests={"q": QUESTION}, requestState="the server's")
    upstream.answer = (
        asks if upstream.era == "modern" else Events(QUESTION | {"id": "q"}, {"result": {"content": []}})
    )
    asked = connect(FORM, first).call("echo", text="a")
    answers = {key: {"action": "accept"} for key in asked["inputRequests"]}
    retry = {
        "name": "echo",
        "arguments": {"text": "a"},
        "requestState": asked["requestState"],
        "inputResponses": answers,
    }
    upstream.answer, state = None, asked["requestState"]
    for token, change in [
        *((stranger, {}) for stranger in strangers),
        (first, {"arguments": {"text": "b"}}),
        (first, {"requestState": state[:-1] + ("A" if state[-1] != "A" else "B")}),
        (first, {"requestState": "the server's"}),
        (first, {"requestState": 5}),
    ]:
        assert connect(FORM, token).request("tools/call", **retry | change)["error"]["code"] == -32602
    assert len(upstream.received) == 1
    assert connect(FORM, refreshed).request("tools/call", **retry)["result"]["content"] == []
    if upstream.era == "modern":
        assert (upstream.calls[1]["requestState"], upstream.calls[1]["inputResponses"]) == (
            "the server's",
            answers,
        )
    else:
        assert {"jsonrpc": "2.0", "id": "q", "result": {"action": "accept"}} in upstream.notified


def test_task_serves_only_its_caller(connect, upstream, tokens, monkeypatch):
    (first, refreshed), strangers = tokens
    monkeypatch.setattr(upstream, "capabilities", {"tasks": {"requests": {"tools": {"call": {}}}}} | TASKS)
    upstream.answer = result(resultType="task", **TASK) if upstream.era == "modern" else result(task=TASK)
    client = connect(TASKS, first)
    created = client.request("tools/call", name="echo", task={})["result"]
    task_id = (created["task"] if client.era == "legacy" else created)["taskId"]
    upstream.answer = result(**TASK)
    for token, wanted in [*((stranger, task_id) for stranger in strangers), (first, "7")]:
        for method in ("tasks/get", "tasks/cancel"):
            assert connect(TASKS, token).request(method, taskId=wanted)["error"]["code"] == -32602
    assert len(upstream.received) == 1
    client.token = refreshed
    assert (
        client.request("tasks/get", taskId=task_id)["result"].items() >= (TASK | {"taskId": task_id}).items()
    )
    assert upstream.calls[1]["taskId"] == "7"
