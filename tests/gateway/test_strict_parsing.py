import gzip
import json

import pytest

from tests.support.mcp_requests import META, message

CALL = message("tools/call", name="refund", arguments={"amount": 5})
TEXT = json.dumps(CALL)


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.fixture(autouse=True)
def nothing_is_forwarded(upstream):
    yield
    assert upstream.received == []


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('"amount": 5', '"amount": 5, "amount": 500', -32700),
        ('"amount": 5', '"amount": 5, "\\u0061mount": 500', -32700),
        ('"amount": 5', '"amount": NaN', -32700),
        ('"amount": 5', '"amount": -1e999', -32700),
        ('"amount": 5', '"note": "\\ud800"', -32700),
        ('"amount": 5', '"env": ' + "[" * 70 + "]" * 70, -32700),
        (TEXT, f"[{TEXT}]", -32600),
        (TEXT, TEXT + TEXT, -32700),
        ('"id": 7', '"id": 7, "Method": "tools/list"', -32600),
        ('"id": 7', '"id": null', -32600),
        ('"id": 7', '"id": true', -32600),
        ('"id": 7, ', "", -32600),
        ('"2.0"', '"1.0"', -32600),
        ('"name": "refund"', '"name": "refund", "Name": "wipe"', -32602),
        ('"name": "refund"', '"name": "refund", "argument\u017f": {"amount": 500}', -32602),
        ('"name": "refund"', '"name": ["refund"]', -32602),
        ('{"amount": 5}', '"amount"', -32602),
        (json.dumps(META), "[]", -32602),
    ],
    ids=range(18),
)
def test_ambiguous_or_malformed_body_is_refused(gateway, old, new, code):
    assert old in TEXT
    assert refusal(gateway.send(CALL, content=TEXT.replace(old, new))) == (400, code)


@pytest.mark.parametrize(
    ("headers", "content"),
    [
        ({"Content-Type": "text/plain"}, TEXT),
        ({"Content-Type": "application/json; charset=utf-16"}, TEXT.encode("utf-16")),
        ({"Content-Encoding": "gzip"}, gzip.compress(TEXT.encode(), mtime=0)),
    ],
    ids=range(3),
)
def test_body_that_is_not_plain_json_is_refused(gateway, headers, content):
    assert refusal(gateway.send(CALL, headers, content)) == (415, -32600)


def test_body_over_4_mib_is_refused(gateway):
    response = gateway.call("echo", text="x" * 4 * 1024 * 1024)
    assert (response.status_code, "4 MiB" in response.text) == (413, True)


@pytest.mark.parametrize(
    "headers",
    [
        {"Mcp-Name": "echo"},
        {"Mcp-Name": None},
        {"Mcp-Name": "=?base64?ZWNobw==?="},
        {"Mcp-Name": "=?base64?!?="},
        {"Mcp-Method": "tools/list"},
        {"Mcp-Method": None},
        {"MCP-Protocol-Version": "2025-11-25"},
        {"MCP-Protocol-Version": None},
        {"Mcp-Param-Region": "us"},
        {"Mcp-Param-Region": None},
    ],
)
def test_header_must_match_the_body(gateway, headers):
    response = gateway.call("refund", {"Mcp-Param-Region": "eu"} | headers, amount=5, region="eu")
    assert (refusal(response), response.json()["id"]) == ((400, -32020), 7)


def test_header_for_an_absent_argument_is_a_mismatch(gateway):
    assert refusal(gateway.call("refund", {"Mcp-Param-Region": "us"}, amount=5)) == (400, -32020)


@pytest.mark.parametrize("method", ["tasks/get", "Tools/Call", "admin/reset", "ping"])
def test_unknown_method_is_refused(gateway, method):
    assert refusal(gateway.send(message(method))) == (404, -32601)


def test_older_client_is_told_which_version_to_speak(gateway):
    initialize = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "initialize",
        "params": {"protocolVersion": "2025-11-25"},
    }
    error = gateway.send(initialize, {"MCP-Protocol-Version": None, "Mcp-Method": None}).json()["error"]
    assert (error["code"], error["data"]) == (
        -32022,
        {"supported": ["2026-07-28"], "requested": "2025-11-25"},
    )
