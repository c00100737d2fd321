import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.gateway.conftest import only
from tests.support.raw_client import messages_of, text_of
from tests.support.recording import result


def test_allowed_call_arrives_as_it_was_judged(client, upstream):
    arguments = {
        "amount": 100.0,
        "region": "zürich",
        "env": {"path": "a", "PATH": "b"},
        "options": {"force": False},
    }
    body, region = client.body("tools/call", name="refund", arguments=arguments), "=?base64?esO8cmljaA==?="
    headers = {"Content-Type": "Application/JSON; charset=UTF-8"}
    headers |= {"Mcp-Param-Region": region} if client.era == "modern" else {}
    response = client.post(body, headers, json.dumps(body).replace("100.0", "100.000000000000000000001"))
    assert (response.json()["id"], response.json()["result"]["content"]) == (body["id"], [])
    assert ("resultType" in response.json()["result"]) == (client.era == "modern")
    (received,) = upstream.received
    assert received["message"]["params"]["arguments"] == arguments
    assert b'"amount":100.0,' in received["body"]
    assert received["headers"].get("mcp-param-region") == (region if upstream.era == "modern" else None)


def test_huge_integer_is_forwarded_exactly(client, upstream):
    client.call("echo", number=10**30 + 1)
    assert upstream.calls[0]["arguments"] == {"number": 10**30 + 1}


def test_refused_call_is_an_error_result_and_never_forwarded(client, upstream):
    for arguments, reason in [
        ({"amount": 500}, "rule 'large': Ask finance."),
        ({}, "Ask finance."),
        ({"amount": "500"}, "Invalid arguments: amount"),
        ({"amount": 10**30}, "could not be evaluated"),
        ({"amount": 5, "Amount": 500}, "only by case"),
        ({"amount": 5, "options": {"force": False, "FORCE": True}}, "only by case"),
        ({"amount": 5, "options": {"force": "true"}}, "Invalid arguments: options"),
        ({"amount": 5, "options": {}}, "rule 'forced'"),
        ({"amount": 5, "note": "a.csv\0.sh"}, "could not be evaluated"),
    ]:
        answer = client.call("refund", **arguments)
        assert (answer["isError"], reason in text_of(answer)) == (True, True), arguments
    assert "not usable" in text_of(client.call("remote"))
    assert upstream.received == []


_NUMBERS = st.sampled_from(
    ["5", "100", "1e2", "100.00000000000001", "1e3", "500", '"500"', "NaN", "-0", "[500]"]
)
_NOTES = st.sampled_from(['"a.txt"', '"a.sh"', '"a.\\u0073h"', '"a\\u0000.sh"', "null", '["a.sh"]'])
_OPTIONS = st.sampled_from(
    ["{}", "null", '{"force":false}', '{"force":false,"Force":true}', '"{\\"force\\":true}"']
)
_MEMBERS = st.one_of(
    st.tuples(st.sampled_from(["amount"] * 6 + ["Amount", "\\u0061mount", "amount "]), _NUMBERS),
    st.tuples(st.just("amount"), st.just("7")),
    st.tuples(st.sampled_from(["note"] * 3 + ["NOTE"]), _NOTES),
    st.tuples(st.just("options"), _OPTIONS),
)
_NAMES = st.sampled_from(
    ['"name":"refund"'] * 6
    + ['"name":"wipe"', '"name":"echo","name":"refund"', '"name":"echo","NAME":"refund"']
)


def test_whatever_the_upstream_receives_is_what_the_policy_judged(weir, client, upstream):
    def readings(body):
        """As parsers that ignore case and keep the first or the last of two keys would have it."""
        for order in (list, reversed):
            yield json.loads(
                body, object_pairs_hook=lambda pairs, order=order: {k.lower(): v for k, v in order(pairs)}
            )

    @settings(max_examples=120)
    @given(_NAMES, st.lists(_MEMBERS, max_size=3))
    def send(name, members):
        body = client.body("tools/call", name="refund", arguments="ARGUMENTS")
        arguments = "{" + ",".join(f'"{key}":{value}' for key, value in members) + "}"
        content = json.dumps(body).replace('"name": "refund"', name).replace('"ARGUMENTS"', arguments)
        before = len(upstream.received)
        (answer,) = messages_of(client.post(body, content=content))
        has_run = answer.get("result", {}).get("content") == []
        assert len(upstream.received) == before + has_run
        for message in readings(upstream.received[-1]["body"]) if has_run else ():
            sent = message["params"]["arguments"]
            assert (message["params"]["name"], sent) == ("refund", json.loads(arguments))
            assert sent.get("amount", 1000) <= 100
            assert not (sent.get("note") or "").endswith(".sh")
            assert sent.get("options") is None or sent["options"].get("force", True) is False

    logged_before = sum("forwarded" in record for record in weir.records("call"))
    send()
    logged = sum("forwarded" in record for record in weir.records("call")) - logged_before
    assert logged == len(upstream.received) >= 5


def test_hidden_tool_is_answered_like_one_that_does_not_exist(client, upstream):
    for name in ["wipe", "Wipe", "Refund", "refund ", "absent"]:
        assert client.call(name) == {"code": -32602, "message": f"Unknown tool: {name.strip()}"}
    without_id = {key: value for key, value in client.body("tools/call", name="wipe").items() if key != "id"}
    assert client.post(without_id).status_code == 400
    assert upstream.received == upstream.calls == []
    assert [each for each in upstream.notified if each["method"] != "notifications/initialized"] == []


def test_new_tool_can_be_called_as_soon_as_it_is_listed(client, upstream, monkeypatch, eras):
    name = "-".join(eras)
    assert client.call(name)["code"] == -32602
    monkeypatch.setattr(upstream, "tools", [*upstream.tools, {"name": name, "inputSchema": {}}])
    assert name in client.tool_names()
    assert client.call(name)["content"] == []


def test_tool_list_shows_only_what_the_caller_could_use(weir, client, connect, upstream):
    assert client.tool_names() == ["echo", "refund", "remote"]
    assert connect(token=weir.gateway_token(upstream.era)).tool_names() == []


def test_every_list_is_filtered_whatever_its_status(client, upstream):
    for method, field, key, shown, hidden in [
        ("tools/list", "tools", "name", "echo", "wipe"),
        ("prompts/list", "prompts", "name", "public", "secret"),
        ("resources/list", "resources", "uri", "doc://public/a", "doc://secret/a"),
        ("resources/templates/list", "resourceTemplates", "uriTemplate", "doc://public/{id}", "doc://{any}"),
        ("resources/read", "contents", "uri", "doc://public/a", "doc://secret/a"),
    ]:
        entries = [{key: hidden}, {key: shown}, {key: 1}, "junk"]
        upstream.answer = result(201, nextCursor="", cacheScope="public", **{field: entries})
        answer = client.request(method, **{"uri": shown} if field == "contents" else {"cursor": "1"})[
            "result"
        ]
        assert (answer[field], answer["nextCursor"]) == ([{key: shown}], "")
        assert answer.get("cacheScope") == ("private" if client.era == "modern" else None)


def test_page_that_filters_to_nothing_keeps_its_cursor(client, upstream):
    upstream.answer = result(tools=[{"name": "wipe"}], nextCursor="next")
    answer = client.request("tools/list", cursor="")["result"]
    assert (answer["tools"], answer["nextCursor"], upstream.calls[0]["cursor"]) == ([], "next", "")


def test_resources_prompts_and_completion_go_through_the_policy(client, upstream):
    prompt, template = (
        {"type": "ref/prompt", "name": "public"},
        {"type": "ref/resource", "uri": "doc://public/{id}"},
    )
    for method, allowed, refused in [
        ("resources/read", {"uri": "doc://public/a"}, {"uri": "doc://public/../secret/a"}),
        ("prompts/get", {"name": "public"}, {"name": "secret"}),
        (
            "prompts/get",
            {"name": "public", "arguments": {"topic": "a"}},
            {"name": "public", "arguments": {"topic": "pay"}},
        ),
        ("completion/complete", {"ref": prompt}, {"ref": prompt | {"Name": "secret"}}),
        ("completion/complete", {"ref": prompt}, {"ref": prompt | {"name": "secret"}}),
        (
            "completion/complete",
            {"ref": template, "argument": {"name": "id"}},
            {"ref": template | {"uri": "doc://secret/{id}"}},
        ),
    ]:
        upstream.reset()
        assert client.request(method, **refused)["error"]["code"] == -32602
        assert "result" in client.request(method, **allowed)
        assert [{key: value for key, value in each.items() if key != "_meta"} for each in upstream.calls] == [
            allowed
        ]


def test_completion_suggests_only_what_could_be_read(client, upstream):
    upstream.answer = result(completion={"values": ["pem", "txt", "x/../../secret/a"], "total": 3})
    answer = client.request(
        "completion/complete",
        ref={"type": "ref/resource", "uri": "doc://public/{+path}.{type}"},
        argument={"name": "type", "value": ""},
        context={"arguments": {"path": "key"}},
    )
    assert answer["result"]["completion"] == {"values": ["txt"]}


def test_meta_cannot_give_the_framework_orders(client, upstream):
    meta = {"com.example/trace": "t", "fastmcp": {"version": "1"}, "io.modelcontextprotocol/related-task": {}}
    client.request("tools/call", name="echo", _meta=meta, tool="wipe")
    assert "tool" not in upstream.calls[0]
    assert upstream.calls[0]["_meta"].keys() & meta.keys() == {"com.example/trace"}


@only(client="legacy", server="modern")
def test_older_client_gets_no_structure_that_it_would_reject(client, upstream):
    upstream.answer = result(
        tools=[{"name": "echo", "outputSchema": {"type": "array"}}], structuredContent=[1]
    )
    assert client.request("tools/list")["result"]["tools"] == [{"name": "echo"}]
    assert "structuredContent" not in client.call("echo")
