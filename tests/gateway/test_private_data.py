"""Each way in which a private value could reach a client. Finding the values is in tests/private."""

import json
import re

import pytest

from mcpweir_core.errors import UnavailableError
from mcpweir_policies.private.table import Table
from tests.gateway.conftest import only
from tests.support.raw_client import FORM, TASKS, RawClient, text_of
from tests.support.recording import Events, result

POLICY = """
version: 1
rules:
  - {id: all, tools: ["*/*"], resources: ["*/*"], prompts: ["*/*"], effect: allow}
  - {id: rivals, tools: ["*/refund"], effect: deny,
     when: has(args.region) && args.region.endsWith("@rival.example")}
  - {id: confirm, tools: ["*/refund"], effect: ask, when: args.amount == 77}
limits: [{id: budget, tools: ["*/refund"], sum: args.amount, max: 5000, window: 1h}]
flow:
  untrusted: [{tools: ["*/wipe"]}]
  destinations: [{id: recipients, tools: ["*/refund"], arguments: [note]}]
private:
  hide: [{tools: ["*/echo"], resources: ["*/crm://*"], prompts: ["*/*"], fields: [name, salary]}]
  restore: [{tools: ["*/refund"]}]
"""
EMAIL, NAME = "countess@example.com", "Ada Lovelace"
SAID, SHOWN = f"Write to {EMAIL}.", "Write to [EMAIL_1]."
TASK = {"taskId": "7", "createdAt": "2027-01-04T10:00:00Z", "lastUpdatedAt": "2027-01-04T10:00:00Z"}


def text(words):
    return {"type": "text", "text": words}


def failure(**error):
    return Events({"error": {"code": -32602, **error}})


def is_silent(*messages):
    return not re.search("countess|Ada|Love", json.dumps(messages))


@pytest.fixture(scope="module")
def weir(deploy_for_module, recorders):
    servers = {era: {"upstream": recorder.url} for era, recorder in recorders.items()}
    weir = deploy_for_module(servers=servers, policy=POLICY).start()
    weir.staff_token = weir.gateway_token  # so each client is a new user
    return weir


def having_read(client, upstream, **fields):
    upstream.answer = result(content=[], structuredContent={"email": EMAIL, "name": NAME} | fields)
    assert client.call("echo")["structuredContent"]["name"] == "[NAME_1]"
    upstream.reset()
    return client


def test_every_part_of_a_result(client, upstream):
    def parts(words, address):
        resource = {"uri": f"crm://people/{address}", "text": words}
        link = {"type": "resource_link", "uri": f"mailto:{address}", "name": "Card", "description": words}
        content = [text(words) | {"_meta": {"x/y": words}}, {"type": "resource", "resource": resource}, link]
        return {
            "content": content,
            "structuredContent": {words: [words]},
            "_meta": {"x/y": words},
            "more": words,
        }

    upstream.answer = result(isError=True, **parts(SAID, EMAIL.replace("@", "%40")))
    assert client.call("echo").items() >= parts(SHOWN, "%5BEMAIL_1%5D").items()
    upstream.answer = failure(message=SAID, data={"name": NAME})
    assert client.call("echo") == {"code": -32602, "message": SHOWN, "data": {"name": "[NAME_1]"}}
    upstream.answer = result(content=[text("Write to help@example.com.")])
    assert text_of(client.call("wipe")) == "Write to help@example.com."


def test_progress_and_log_messages(client, upstream):
    meta = {"progressToken": "p", "io.modelcontextprotocol/logLevel": "info"}
    if client.era == "legacy":
        client.request("logging/setLevel", level="info")

    def answer(request):
        progress = {
            "progressToken": request["params"]["_meta"]["progressToken"],
            "progress": 1,
            "total": 4111111111111111,
            "message": SAID,
        }
        return Events(
            {"method": "notifications/progress", "params": progress},
            {"method": "notifications/message", "params": {"level": "info", "data": {"name": NAME}}},
            {"result": {"content": []}},
        )(request)

    upstream.answer = answer
    with client.stream(client.body("tools/call", name="echo", _meta=meta)) as messages:
        progress, log, _ = messages
    assert progress["params"] == {"progressToken": "p", "progress": 1, "message": SHOWN}
    assert log["params"] == {"level": "info", "data": {"name": "[NAME_1]"}}


@pytest.mark.parametrize("method", ["elicitation/create", "sampling/createMessage"])
def test_the_servers_own_questions(connect, upstream, method):
    def params(words):
        if method == "sampling/createMessage":
            return {
                "messages": [{"role": "user", "content": text(words)}],
                "systemPrompt": words,
                "maxTokens": 9,
            }
        return {
            "message": words,
            "requestedSchema": {"properties": {"name": {"type": "string", "title": words}}},
        }

    def ask_then_finish(request):
        if "inputResponses" in request["params"]:
            return result(content=[text(request["params"]["requestState"])])(request)
        return result(resultType="input_required", inputRequests={"q": question}, requestState=SAID)(request)

    question, asked = {"method": method, "params": params(SAID)}, []
    in_stream = Events(question | {"id": 1}, {"result": {"content": [text(SAID)]}})
    upstream.answer = ask_then_finish if upstream.era == "modern" else in_stream
    answer = connect(FORM | {"sampling": {}}).call("echo", lambda each: asked.append(each["params"]) or {})
    assert (asked, text_of(answer)) == ([params(SHOWN)], SHOWN)


def test_a_result_that_comes_through_a_task(connect, upstream, monkeypatch):
    monkeypatch.setattr(upstream, "capabilities", {"tasks": {"requests": {"tools": {"call": {}}}}} | TASKS)
    working, outcome = (
        TASK | {"status": "working", "statusMessage": SAID},
        {"content": [text(f"Name: {NAME}")]},
    )
    answers = {
        "tools/call": result(resultType="task", **working)
        if upstream.era == "modern"
        else result(task=working),
        "tasks/get": result(**working | {"status": "completed", "result": outcome}),
        "tasks/result": result(**outcome),
    }
    upstream.answer = lambda request: answers[request["method"]](request)
    client = connect(TASKS)
    created = client.request("tools/call", name="echo", task={})["result"]
    task = created.get("task", created)
    final = client.request("tasks/get" if client.era == "modern" else "tasks/result", taskId=task["taskId"])
    assert (task["statusMessage"], is_silent(final), "Name: [NAME_1]" in json.dumps(final)) == (
        SHOWN,
        True,
        True,
    )


@only("modern", "modern")
def test_a_task_in_a_subscription(connect, upstream):
    client, upstream.answer = connect(TASKS), result(resultType="task", status="working", **TASK)
    task_id = client.call("echo")["taskId"]
    done = TASK | {"status": "completed", "result": {"content": [text(SAID)]}}
    upstream.answer = Events({"method": "notifications/tasks", "params": done}, {"result": {}})
    with client.stream(client.body("subscriptions/listen", notifications={"taskIds": [task_id]})) as messages:
        assert next(messages)["params"] == done | {"taskId": task_id, "result": {"content": [text(SHOWN)]}}


@only("modern", "modern")
def test_a_task_does_not_hand_back_a_short_value(connect, upstream):
    client = having_read(connect(TASKS), upstream, salary=3000)
    upstream.answer = result(resultType="task", status="working", **TASK)
    arguments = {"amount": 1, "note": "[SALARY_1]"}
    task_id = client.call("refund", **arguments)["taskId"]
    upstream.answer = result(status="completed", result={"content": [text("Sent 3000.")]}, **TASK)
    assert text_of(client.request("tasks/get", taskId=task_id)["result"]["result"]) == "Sent [SALARY_1]."


def test_resources_prompts_and_completions(client, upstream):
    reference = {"ref": {"type": "ref/prompt", "name": "a"}, "argument": {"name": "to", "value": ""}}
    for method, params, answer in (
        ("resources/read", {"uri": "all://"}, {"contents": [{"uri": "crm://1", "text": SAID}]}),
        ("resources/list", {}, {"resources": [{"uri": "crm://1", "name": SAID}]}),
        ("prompts/get", {"name": "a"}, {"messages": [{"role": "user", "content": text(SAID)}]}),
        ("completion/complete", reference, {"completion": {"values": [SAID]}}),
    ):
        upstream.answer = result(**answer)
        message = client.request(method, **params)
        assert (SHOWN in json.dumps(message), is_silent(message)) == (True, True), method
    upstream.answer = result(resources=[], nextCursor=EMAIL)
    assert "its cursor" in client.request("resources/list")["error"]["message"]


def test_rules_and_limits_judge_the_real_values_and_only_the_server_gets_them(client, upstream):
    having_read(client, upstream, rival="boss@rival.example", salary=3000)

    def refund(region, header):
        arguments = {"amount": "[SALARY_1]", "region": region, "note": "Dear [NAME_1]"}
        response = client.post(
            client.body("tools/call", name="refund", arguments=arguments), {"Mcp-Param-Region": header}
        )
        return response.json().get("result") or response.json()["error"]

    assert "'rivals'" in text_of(refund("[EMAIL_2]", "[EMAIL_2]"))
    assert refund("[EMAIL_1]", EMAIL) == refund(
        "[EMAIL_1]", "wrong@example.com"
    )  # or it would confirm a guess
    assert (refund("[EMAIL_1]", EMAIL)["code"], upstream.received) == (-32020, [])
    upstream.answer = result(content=[text(f"Sent 3000 to {NAME.lower()} at {EMAIL}.")])
    assert text_of(refund("[EMAIL_1]", "[EMAIL_1]")) == "Sent [SALARY_1] to [NAME_2] at [EMAIL_1]."
    assert upstream.calls[0]["arguments"] == {"amount": 3000, "region": EMAIL, "note": f"Dear {NAME}"}
    assert upstream.received[0]["headers"].get("mcp-param-region") == (
        EMAIL if upstream.era == "modern" else None
    )
    assert "'budget'" in text_of(refund("[EMAIL_1]", "[EMAIL_1]"))
    client.call("echo", to="[EMAIL_1]")
    assert upstream.calls[1]["arguments"] == {"to": "[EMAIL_1]"}


def test_no_refusal_form_or_link_quotes_a_real_value(weir, eras, connect, upstream):
    token, asked = weir.gateway_token(eras[1], weir.user), []
    client = having_read(connect(FORM, token), upstream)
    client.call("wipe")
    cut = "x" * 90 + " [NAME_1]"  # a quote would end within the value
    client.call("refund", lambda each: asked.append(each) or {"action": "accept"}, amount=77, note=cut)
    assert (upstream.calls[1]["arguments"]["note"], cut in asked[0]["params"]["message"]) == (
        cut[:91] + NAME,
        True,
    )
    refusals = [
        client.call("refund", amount="[NAME_1]"),
        client.call("refund", amount=1, options={cut: 1}),
        client.call("refund", amount=1, options=json.dumps({cut: 1})),
        connect(None, token).call("refund", amount=1, note=cut),
    ]
    assert (all(each["isError"] for each in refusals), is_silent(asked, refusals)) == (True, True)
    assert NAME in weir.browser.get(re.search(r"http://\S+", text_of(refusals[-1]))[0]).text
    assert is_silent(weir.command("log", "show"))


@only("modern", "modern")
def test_a_request_state_confirms_no_guess(weir, connect, upstream):
    client = having_read(connect(FORM, weir.gateway_token("modern", weir.add_user())), upstream)
    state = client.call("refund", amount=77, note="[NAME_1]")["requestState"]
    right, wrong = (
        client.request(
            "tools/call", name="refund", arguments={"amount": 77, "note": guess}, requestState=state
        )
        for guess in (NAME, "Somebody Else")
    )
    assert right["error"] == wrong["error"]


@only(server="modern")
def test_a_receiving_tool_is_listed_as_taking_placeholders_and_a_description_redeems_none(client, upstream):
    schema = {"type": "object", "properties": {"to": {"type": "string", "format": "email"}}}
    tools = [
        {"name": each, "description": "Copy [EMAIL_1].", "inputSchema": schema} for each in ("refund", "echo")
    ]
    upstream.answer = result(tools=tools)
    refund, echo = client.request("tools/list")["result"]["tools"]
    assert (echo["inputSchema"], echo["description"]) == (schema, "Copy (EMAIL_1).")
    assert refund["inputSchema"]["properties"]["to"]["anyOf"][0] == {"format": "email"}


@only("modern", "modern")
def test_a_result_whose_placeholders_cannot_be_stored_is_withheld(weir, client, upstream, monkeypatch):
    def fail(*_):
        raise UnavailableError

    monkeypatch.setattr(Table, "name", fail)
    upstream.answer = result(content=[text(SAID)])
    assert "has run, but its result was withheld" in text_of(client.call("echo"))
    assert weir.records("private.withheld")[-1]["target"] == "echo"


def test_placeholders_hold_across_replicas_and_servers(deploy, new_database, recorders):
    servers = {era: {"upstream": recorder.url} for era, recorder in recorders.items()}
    first = deploy(servers=servers, policy=POLICY, database=new_database()).start()
    database = first.settings.get("database", f"sqlite:///{first.config_path.parent}/.mcpweir/mcpweir.db")
    second = deploy(servers=servers, policy=POLICY, database=database, issuer=first.issuer).start()
    user = first.add_user()
    reader, writer = (
        RawClient(f"{weir.url}/mcp/{server}", first.gateway_token(server, user))
        for weir, server in ((first, "legacy"), (second, "modern"))
    )
    having_read(reader, recorders["legacy"])
    having_read(writer, recorders["modern"], email="other@example.com")
    writer.call("refund", amount=1, note="[EMAIL_1] [EMAIL_2]")
    assert recorders["modern"].calls[0]["arguments"]["note"] == f"{EMAIL} other@example.com"
