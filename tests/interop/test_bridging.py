"""Each feature, from a client of each era to a server on the official SDK, of each era and transport."""

import contextlib
import json
import sys
from pathlib import Path

import pytest

from tests.support.raw_client import ERAS, RawClient, messages_of, text_of
from tests.support.reference import create_app
from tests.support.servers import eventually, serving

SERVERS = [f"{transport}-{era}" for transport in ("http", "stdio") for era in ERAS]
SAMPLE = {"role": "assistant", "content": {"type": "text", "text": "sampled"}, "model": "m"}


@pytest.fixture(scope="module")
def weir(deploy_for_module):
    with contextlib.ExitStack() as stack:
        servers = {}
        for era in ERAS:
            servers[f"http-{era}"] = {
                "upstream": f"http://127.0.0.1:{stack.enter_context(serving(create_app(era)))}/mcp"
            }
            servers[f"stdio-{era}"] = {
                "command": [sys.executable, "-m", "tests.support.reference", "stdio", "--era", era],
                "env": {"PYTHONPATH": str(Path(__file__).parents[2])},
            }
        weir = deploy_for_module(servers=servers).start()
        weir.tokens = {name: weir.gateway_token(name) for name in servers}
        yield weir
        weir.stop()


@pytest.fixture(scope="module", params=[(era, server) for era in ERAS for server in SERVERS], ids="-to-".join)
def client(request, weir):
    era, server = request.param
    return RawClient(
        f"{weir.url}/mcp/{server}", weir.tokens[server], era, {"elicitation": {}, "sampling": {}}
    )


def test_prompts_completion_and_apps_resources(client):
    (chart,) = [
        tool for tool in client.request("tools/list")["result"]["tools"] if tool["name"] == "show_chart"
    ]
    (page,) = client.request("resources/read", uri=chart["_meta"]["ui"]["resourceUri"])["result"]["contents"]
    assert page["mimeType"] == "text/html;profile=mcp-app"
    assert client.request("prompts/get", name="test_simple_prompt")["result"]["messages"]
    reference = {"type": "ref/prompt", "name": "test_prompt_with_arguments"}
    completed = client.request("completion/complete", ref=reference, argument={"name": "arg1", "value": ""})
    assert "values" in completed["result"]["completion"]


def test_servers_questions_reach_the_client(client):
    def answer(question):
        return (
            SAMPLE
            if "sampling" in question["method"]
            else {"action": "accept", "content": {"username": "typed", "email": "e"}}
        )

    assert "typed" in text_of(client.call("test_elicitation", answer, message="Who?"))
    assert "sampled" in text_of(client.call("test_sampling", answer, prompt="Say it"))


def test_progress_and_cancellation(client):
    before = text_of(client.call("cancellations"))
    with client.stream(
        call := client.body("tools/call", name="wait_forever", _meta={"progressToken": "mine"})
    ) as messages:
        assert next(messages)["params"]["progressToken"] == "mine"
        if client.era == "legacy":
            client.post(
                {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call["id"]}}
            )
    eventually(lambda: text_of(client.call("cancellations")) != before)


def test_subscriptions(client):
    uri = "test://watched-resource"
    with contextlib.ExitStack() as stack:
        if client.era == "legacy":
            messages = messages_of(stack.enter_context(client.verb("GET")))
            assert client.request("resources/subscribe", uri=uri)["result"] == {}
        else:
            wanted = {"resourceSubscriptions": [uri], "toolsListChanged": True}
            messages = stack.enter_context(
                client.stream(listen := client.body("subscriptions/listen", notifications=wanted))
            )
            acknowledged = next(messages)["params"]
            assert (acknowledged["notifications"], list(acknowledged["_meta"].values())) == (
                wanted,
                [listen["id"]],
            )
        for touched in ("test://static-text", uri):
            client.call("touch", uri=touched)
        assert next(messages)["params"]["uri"] == uri
        client.call("test_trigger_tool_change")
        assert next(messages)["method"] == "notifications/tools/list_changed"


def test_result_that_must_be_fetched_arrives(client):
    """By a resumed stream from an older server, or through a task from a newer one."""
    assert not client.call("test_reconnection").get("isError", "code" in client.call("test_reconnection"))
    if client.era == "legacy":
        assert "typed" in json.dumps(
            client.call("test_tool_with_task", lambda _: {"action": "accept", "content": {"name": "typed"}})
        )
