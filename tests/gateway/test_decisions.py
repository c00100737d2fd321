import json

import pytest
from starlette.responses import JSONResponse

from tests.support.mcp_requests import META, mcp_request, message


def result(status=200, **fields):
    return lambda request: JSONResponse({"jsonrpc": "2.0", "id": request["id"], "result": fields}, status)


def test_allowed_call_arrives_as_it_was_judged(gateway, upstream):
    arguments = {
        "amount": 100.0,
        "region": "zürich",
        "env": {"path": "a", "PATH": "b"},
        "options": {"force": False},
    }
    body = message("tools/call", name="refund", arguments=arguments)
    headers = {
        "Content-Type": "Application/JSON; charset=UTF-8",
        "Mcp-Param-Region": "=?base64?esO8cmljaA==?=",
    }
    response = gateway.send(body, headers, json.dumps(body).replace("100.0", "100.000000000000000000001"))
    assert response.json() == {"jsonrpc": "2.0", "id": 7, "result": {"resultType": "complete", "content": []}}
    (received,) = upstream.received
    assert received["message"] == body
    assert b'"amount":100.0,' in received["body"]
    assert received["headers"]["mcp-param-region"] == headers["Mcp-Param-Region"]


def test_huge_integer_is_forwarded_exactly(gateway, upstream):
    gateway.call("echo", number=10**30 + 1)
    assert upstream.received[0]["message"]["params"]["arguments"] == {"number": 10**30 + 1}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"amount": 500}, "rule 'large': Ask finance."),
        ({}, "Ask finance."),
        ({"amount": "500"}, "Invalid arguments: amount"),
        ({"amount": 10**30}, "could not be evaluated"),
        ({"amount": 5, "Amount": 500}, "only by case"),
        ({"amount": 5, "options": {"force": False, "FORCE": True}}, "only by case"),
        ({"amount": 5, "options": {"force": "true"}}, "Invalid arguments: options"),
        ({"amount": 5, "options": {}}, "rule 'forced'"),
        ({"amount": 5, "note": "a.csv\0.sh"}, "could not be evaluated"),
    ],
)
def test_refused_call_is_an_error_result_and_never_forwarded(gateway, upstream, arguments, reason):
    answer = gateway.call("refund", **arguments).json()["result"]
    assert answer["isError"] is True
    assert reason in answer["content"][0]["text"]
    assert upstream.received == []


@pytest.mark.parametrize("name", ["wipe", "Wipe", "Refund", "refund ", "absent"])
def test_hidden_tool_is_answered_like_one_that_does_not_exist(gateway, upstream, name):
    assert gateway.call(name).json()["error"] == {"code": -32602, "message": f"Unknown tool: {name.strip()}"}
    assert upstream.received == []


def test_tool_whose_schema_would_have_to_be_fetched_cannot_be_judged(gateway, upstream):
    assert "not usable" in gateway.call("remote").json()["result"]["content"][0]["text"]
    assert upstream.received == []


def test_new_tool_can_be_called_as_soon_as_it_is_listed(gateway, upstream, monkeypatch):
    assert "error" in gateway.call("fresh").json()
    monkeypatch.setattr(upstream, "tools", [*upstream.tools, {"name": "fresh", "inputSchema": {}}])
    gateway.send(message("tools/list"))
    assert "result" in gateway.call("fresh").json()


def test_tool_list_shows_only_what_the_caller_could_use(gateway):
    listed = gateway.send(message("tools/list")).json()["result"]
    assert [tool["name"] for tool in listed["tools"]] == ["echo", "refund", "remote"]
    assert listed["cacheScope"] == "private"
    outsider = gateway.token_for("shop", gateway.weir.add_client("--server=shop"))
    answer = gateway.weir.http.post("/mcp/shop", **mcp_request(outsider, message("tools/list")))
    assert answer.json()["result"]["tools"] == []


@pytest.mark.parametrize(
    ("method", "field", "key", "shown", "hidden"),
    [
        ("tools/list", "tools", "name", "echo", "wipe"),
        ("prompts/list", "prompts", "name", "public", "secret"),
        ("resources/list", "resources", "uri", "doc://public/a", "doc://secret/a"),
        ("resources/templates/list", "resourceTemplates", "uriTemplate", "doc://public/{id}", "doc://{any}"),
        ("resources/read", "contents", "uri", "doc://public/a", "doc://secret/a"),
    ],
)
def test_every_list_is_filtered_whatever_its_status(gateway, upstream, method, field, key, shown, hidden):
    upstream.answer = result(201, nextCursor="", **{field: [{key: hidden}, {key: shown}, {key: 1}, "junk"]})
    answer = gateway.send(message(method, **{"uri": shown} if field == "contents" else {})).json()["result"]
    assert (answer[field], answer["nextCursor"]) == ([{key: shown}], "")


@pytest.mark.parametrize(
    ("method", "allowed", "refused"),
    [
        ("resources/read", {"uri": "doc://public/a"}, {"uri": "doc://public/../secret/a"}),
        ("prompts/get", {"name": "public"}, {"name": "secret"}),
        (
            "prompts/get",
            {"name": "public", "arguments": {"topic": "a"}},
            {"name": "public", "arguments": {"topic": "pay"}},
        ),
        (
            "completion/complete",
            {"ref": {"type": "ref/prompt", "name": "public"}},
            {"ref": {"type": "ref/prompt", "name": "public", "Name": "secret"}},
        ),
        (
            "completion/complete",
            {"ref": {"type": "ref/resource", "uri": "doc://public/{id}"}, "argument": {"name": "id"}},
            {"ref": {"type": "ref/resource", "uri": "doc://secret/{id}"}},
        ),
    ],
)
def test_resources_prompts_and_completion_go_through_the_policy(gateway, upstream, method, allowed, refused):
    assert gateway.send(message(method, **refused)).json()["error"]["code"] == -32602
    assert "result" in gateway.send(message(method, **allowed)).json()
    assert [received["message"] for received in upstream.received] == [message(method, **allowed)]


def test_discovery_offers_only_what_the_gateway_can_carry(gateway, upstream):
    extensions = {"io.modelcontextprotocol/tasks": {}, "com.example/other": {}}
    upstream.answer = result(
        supportedVersions=["2025-11-25", "2026-07-28"], capabilities={"extensions": extensions}
    )
    assert gateway.send(message("server/discover")).json()["result"] == {
        "supportedVersions": ["2026-07-28"],
        "capabilities": {"extensions": {"com.example/other": {}}},
    }


def test_completion_suggests_only_what_could_be_read(gateway, upstream):
    upstream.answer = result(completion={"values": ["pem", "txt", "x/../../secret/a"], "total": 3})
    reference = {"type": "ref/resource", "uri": "doc://public/{+path}.{type}"}
    answer = gateway.send(
        message(
            "completion/complete",
            ref=reference,
            argument={"name": "type", "value": ""},
            context={"arguments": {"path": "key"}},
        )
    )
    assert answer.json()["result"]["completion"] == {"values": ["txt"]}


def test_meta_cannot_give_the_framework_orders(gateway, upstream):
    kept = META | {"progressToken": 1, "com.example/trace": "t"}
    gateway.send(message("tools/call", name="echo", _meta=kept | {"fastmcp": {"version": "1"}}))
    assert upstream.received[0]["message"]["params"]["_meta"] == kept
