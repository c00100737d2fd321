import gzip
import json

import pytest

from tests.gateway.conftest import only
from tests.support.mcp_requests import META


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.fixture
def call(client):
    return client.body("tools/call", name="refund", arguments={"amount": 5}) | {"id": 7}


@pytest.fixture(autouse=True)
def nothing_is_forwarded(upstream):
    yield
    assert upstream.received == []


@only(server="modern")
def test_ambiguous_or_malformed_body_is_refused(client, call):
    text = json.dumps(call)
    changes = [
        ('"amount": 5', '"amount": 5, "amount": 500', -32700),
        ('"amount": 5', '"amount": 5, "\\u0061mount": 500', -32700),
        ('"amount": 5', '"env": {"a": [{"b": 1, "b": 2}]}', -32700),
        ('"amount": 5', '"amount": NaN', -32700),
        ('"amount": 5', '"amount": -1e999', -32700),
        ('"amount": 5', '"note": "\\ud800"', -32700),
        ('"amount": 5', '"env": ' + "[" * 70 + "]" * 70, -32700),
        (text, f"[{text}]", -32600),
        (text, text + text, -32700),
        ('"id": 7', '"id": 7, "Method": "tools/list"', -32600),
        ('"id": 7', '"id": 7, "result": {}', -32600),
        ('"id": 7', '"id": null', -32600),
        ('"id": 7', '"id": true', -32600),
        ('"id": 7, ', "", -32600),
        ('"2.0"', '"1.0"', -32600),
        ('"name": "refund"', '"name": "refund", "Name": "wipe"', -32602),
        ('"name": "refund"', '"name": "refund", "argument\u017f": {"amount": 500}', -32602),
        ('"name": "refund"', '"name": "refund", "RequestState": "x"', -32602),
        ('"name": "refund"', '"name": ["refund"]', -32602),
        ('{"amount": 5}', '"amount"', -32602),
    ]
    for old, new, code in changes:
        assert old in text
        # An older client reads an error about its parameters only from a 200.
        status = 200 if (client.era, code) == ("legacy", -32602) else 400
        assert refusal(client.post(call, content=text.replace(old, new))) == (status, code), new


@only(server="modern")
def test_body_that_is_not_plain_json_is_refused(client, call):
    text = json.dumps(call)
    for headers, content in [
        ({"Content-Type": "text/plain"}, text),
        ({"Content-Type": "application/json; charset=utf-16"}, text.encode("utf-16")),
        ({"Content-Encoding": "gzip"}, gzip.compress(text.encode())),
    ]:
        assert refusal(client.post(call, headers, content)) == (415, -32600)
    assert refusal(client.post(call, content=text.encode("utf-16"))) == (400, -32700)


@only(server="modern")
def test_body_over_4_mib_is_refused(client):
    response = client.post(client.body("tools/call", name="echo", arguments={"text": "x" * 4 * 1024 * 1024}))
    assert (response.status_code, "4 MiB" in response.text) == (413, True)


def test_header_must_match_the_body(client, call):
    assert refusal(client.post(call, {"Mcp-Param-Region": "us"})) == (400, -32020)
    call["params"]["arguments"]["region"] = "eu"
    wrong = [
        {"Mcp-Name": "echo"},
        {"Mcp-Name": "=?base64?ZWNobw==?="},
        {"Mcp-Name": "=?base64?!?="},
        {"Mcp-Method": "tools/list"},
        {"Mcp-Param-Region": "us"},
        {"Mcp-Param-Region": "=?base64?dXM=?="},
    ]
    if client.era == "modern":
        wrong += [
            {name: None} for name in ("Mcp-Name", "Mcp-Method", "MCP-Protocol-Version", "Mcp-Param-Region")
        ]
        wrong += [{"MCP-Protocol-Version": "2025-11-25"}]
    for headers in wrong:
        response = client.post(call, {"Mcp-Param-Region": "eu"} | headers)
        assert (refusal(response), response.json()["id"]) == ((400, -32020), 7), headers


def test_unknown_method_is_refused(client):
    of_the_other_era = {
        "modern": ["ping", "resources/subscribe"],
        "legacy": ["subscriptions/listen", "tasks/list"],
    }
    for method in ["Tools/Call", "admin/reset", "sampling/createMessage", *of_the_other_era[client.era]]:
        assert refusal(client.post(client.body(method))) == (404 if client.era == "modern" else 200, -32601)


@only("modern", "modern")
def test_request_needs_a_known_version(client, call):
    assert refusal(client.post(call, content=json.dumps(call).replace(json.dumps(META), "[]"))) == (
        400,
        -32602,
    )
    future = json.dumps(call).replace("2026-07-28", "2099-01-01")
    error = client.post(call, {"MCP-Protocol-Version": "2099-01-01"}, future).json()["error"]
    assert (error["code"], error["data"]["supported"][:2]) == (-32022, ["2026-07-28", "2025-11-25"])
