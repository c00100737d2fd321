"""What can go wrong in a session with a server of 2025-11-25."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import JSONResponse

from tests.gateway.conftest import only
from tests.support.deployment import claims_of
from tests.support.raw_client import FORM, RawClient
from tests.support.recording import Events
from tests.support.servers import eventually

pytestmark = only(server="legacy")

QUESTION = {"id": "q", "method": "elicitation/create", "params": {"message": "Which?", "requestedSchema": {}}}
DONE = {"result": {"content": []}, "error": None}


def responses(upstream):
    return [message for message in upstream.notified if message.get("id") == "q"]


@pytest.mark.parametrize(("status", "has_id"), [(404, True), (400, False)])
def test_refusal_of_one_call_is_not_taken_for_a_lost_session(client, upstream, status, has_id):
    error = {"code": 1, "message": "Order not found"}
    upstream.answer = lambda request: JSONResponse(
        {"id": request["id"] if has_id else None, "error": error}, status
    )
    assert (client.call("echo") == error, len(upstream.received)) == (has_id, 1)


def test_capabilities_that_the_server_refuses_harm_only_their_client(weir, client, upstream):
    odd = RawClient(client.url, client.token, "modern", {"sampling": True})
    assert "refused `initialize`" in odd.request("resources/list")["error"]["message"]
    assert client.tool_names() == ["echo", "refund", "remote"]


def test_person_may_think_longer_than_the_server_may_be_silent(connect, upstream):
    upstream.answer = Events(QUESTION, answered := threading.Event(), DONE)

    def think(_question):
        time.sleep(1.4)
        answered.set()
        return {"action": "accept"}

    assert connect(FORM).call("echo", think)["content"] == []


def test_minted_token_is_for_the_token_that_was_judged(deploy, upstream, eras):
    weir = deploy(
        servers={"shop": {"upstream": upstream.url, "mint_token": True, "scopes": ["a", "b"]}}
    ).start()
    machine = weir.add_client("--server=shop")
    tokens = {scope: weir.machine_token(machine, scope=scope).json()["access_token"] for scope in "ab"}
    clients = {scope: RawClient(f"{weir.url}/mcp/shop", token, eras[0]) for scope, token in tokens.items()}
    clients["b"].session = clients["a"].session
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda scope: clients[scope].call("echo", scope=scope), "ab" * 20))
    minted = [claims_of(each["headers"]["authorization"][7:])["scope"] for each in upstream.received]
    assert (len(minted), minted) == (40, [call["arguments"]["scope"] for call in upstream.calls])


def test_server_learns_that_its_question_was_refused_or_dropped(connect, upstream):
    client, refusal = connect(FORM), {"code": -1, "message": "No"}
    upstream.answer = Events(QUESTION, threading.Event())
    if client.era == "modern":
        connect().call("echo")  # it cannot be asked
        assert responses(upstream)[0]["error"]["code"] == -32601
        return
    with client.stream(client.body("tools/call", name="echo")) as messages:
        client.post({"jsonrpc": "2.0", "id": next(messages)["id"], "error": refusal})
        assert eventually(lambda: responses(upstream))[0]["error"] == refusal
    with client.stream(call := client.body("tools/call", name="echo")) as messages:
        next(messages)
        client.post(
            {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call["id"]}}
        )
    eventually(lambda: len(responses(upstream)) == 2)
