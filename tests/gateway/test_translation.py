"""What the specification demands of the gateway when the client and the server are of different eras."""

import asyncio

import pytest
from starlette.responses import JSONResponse, Response

from mcpweir_core.client import handshake
from mcpweir_core.client.http_endpoint import HttpEndpoint
from tests.gateway.conftest import only
from tests.support.raw_client import FORM, LINK, TASKS
from tests.support.recording import Events, RecordingUpstream, result
from tests.support.servers import eventually, serving

DONE = {"result": {"content": []}}
QUESTION = {"method": "elicitation/create", "params": {"message": "Which?", "requestedSchema": {}}}
SIGN_IN = {"mode": "url", "url": "https://shop.example/connect", "message": "Connect your account."}
NEEDS_LINK = {
    "code": -32042,
    "message": "Sign in",
    "data": {"elicitations": [SIGN_IN | {"elicitationId": "e"}]},
}
RELATED = "io.modelcontextprotocol/related-task"


def failing(error):
    return lambda request: JSONResponse({"jsonrpc": "2.0", "id": request["id"], "error": error})


def in_turn(*answers):
    rest = iter(answers)
    return lambda request: next(rest)(request)


def progress(request, step):
    token = request["params"]["_meta"]["progressToken"]
    return {"method": "notifications/progress", "params": {"progressToken": token, "progress": step}}


@only("modern", "legacy")
@pytest.mark.parametrize(
    ("own", "code", "status"), [(-32601, -32601, 404), (-32002, -32602, 200), (-32050, -32603, 200)]
)
def test_older_servers_error_gets_the_current_code_and_status(client, upstream, own, code, status):
    upstream.answer = Events({"error": {"code": own, "message": "No"}})
    asked = {"ref": {"type": "ref/prompt", "name": "public"}, "argument": {"name": "topic", "value": ""}}
    with client.stream(body := client.body("completion/complete", **asked)) as messages:
        assert list(messages)[-1]["error"] == {"code": code, "message": "No"}
    assert client.post(body).status_code == status


@only("modern", "legacy")
def test_error_that_asks_for_a_link_becomes_a_question(connect, upstream):
    asked = []
    upstream.answer = in_turn(failing(NEEDS_LINK), result(content=[]))
    assert (
        connect(LINK).call("echo", lambda each: asked.append(each) or {"action": "accept"})["content"] == []
    )
    assert asked == [{"method": "elicitation/create", "params": SIGN_IN}]

    upstream.answer = failing(NEEDS_LINK)
    assert connect(LINK).call("echo", lambda _: {"action": "decline"}) == {
        "code": -32603,
        "message": "Sign in",
    }
    response = (client := connect(FORM)).post(client.body("tools/call", name="echo"))
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["data"]) == (
        400,
        -32021,
        {"requiredCapabilities": LINK},
    )


@only("legacy", "legacy")
def test_older_client_gets_the_older_error(client, upstream):
    upstream.answer = failing(NEEDS_LINK)
    assert client.call("echo") == NEEDS_LINK


@only(server="legacy")
def test_question_during_a_list_is_refused_and_the_list_arrives(connect, upstream):
    listed = {"result": {"resources": [{"uri": "doc://public/a"}]}}
    upstream.answer = Events({"id": "q", "method": "roots/list"}, listed)
    message = connect({"roots": {}}).request("resources/list", lambda _: pytest.fail("asked"))
    assert message["result"]["resources"] == listed["result"]["resources"]
    assert eventually(lambda: [each for each in upstream.notified if "error" in each])


@only(server="legacy")
def test_sampling_with_tools_needs_that_capability(connect, upstream):
    question = {"id": "q", "method": "sampling/createMessage", "params": {"messages": [], "tools": []}}
    upstream.answer, asked = Events(question, DONE), []
    for sampling in ({}, {"tools": {}}):
        connect({"sampling": sampling}).call("echo", lambda _, own=sampling: asked.append(own) or {})
    assert asked == [{"tools": {}}]


@only("legacy", "modern")
def test_each_round_has_its_own_id_and_progress_keeps_rising(client, upstream):
    again = {"result": {"resultType": "input_required", "requestState": "s"}}
    upstream.answer = in_turn(
        *(
            lambda request, end=end: Events(progress(request, 0), progress(request, 1), end)(request)
            for end in (again, DONE)
        )
    )
    with client.stream(
        call := client.body("tools/call", name="echo", _meta={"progressToken": "p"})
    ) as stream:
        *notifications, last = stream
    assert (last["id"], len({each["message"]["id"] for each in upstream.received})) == (call["id"], 2)
    assert [each["params"]["progress"] for each in notifications] == [0, 1, 2, 3]


@pytest.fixture
def task(connect, upstream, monkeypatch):
    """An older client, and the id of a task that it has started."""
    monkeypatch.setattr(upstream, "capabilities", TASKS)
    upstream.answer = result(resultType="task", taskId="7", status="working")
    client = connect(FORM)
    return client, client.request("tools/call", name="echo", task={})["result"]["task"]["taskId"]


@only("legacy", "modern")
def test_finished_task_cannot_be_cancelled(task, upstream):
    client, task_id = task
    upstream.answer = result(taskId="7", status="completed", **DONE)
    assert client.request("tasks/cancel", taskId=task_id)["error"]["code"] == -32602


@only("legacy", "modern")
def test_question_of_a_task_names_it_as_each_side_knows_it(task, upstream):
    (client, task_id), asked = task, []
    upstream.answer = in_turn(
        result(taskId="7", status="input_required", inputRequests={"q": QUESTION}),
        result(),
        result(taskId="7", status="completed", **DONE),
    )

    def answer(question):
        asked.append(question["params"].get("_meta"))
        return {"action": "accept", "_meta": asked[0]}

    client.request("tasks/result", answer, taskId=task_id)
    assert asked == [{RELATED: {"taskId": task_id}}]
    assert upstream.calls[2]["inputResponses"] == {"q": {"action": "accept"}}


@only(client="legacy")
def test_task_is_ignored_where_none_were_offered(client, upstream):
    upstream.answer = result(**(failure := {"content": [], "isError": True}))
    assert client.request("tools/call", name="echo", task={}).get("result") == failure
    assert "task" not in upstream.calls[0]


@only("legacy", "modern")
@pytest.mark.parametrize("verb", ["GET", "DELETE"])
def test_every_request_of_a_session_needs_a_known_version(client, verb):
    client.version = "1999-01-01"
    with client.verb(verb) as response:
        assert response.status_code == 400


def test_standing_stream_is_not_opened_again_before_the_server_wants_it():
    recorder, opened = RecordingUpstream({}, "legacy"), []

    async def app(scope, receive, send):
        if scope["method"] == "GET":
            opened.append(scope)
            await Response("retry: 60000\n\n", media_type="text/event-stream")(scope, receive, send)
        else:
            await recorder(scope, receive, send)

    async def stay_connected(port):
        endpoint = HttpEndpoint(f"http://127.0.0.1:{port}/mcp", {}, 5)
        connection = await handshake.open_session(endpoint, dict, {})
        await asyncio.sleep(1.3)  # past the pause that it would choose by itself
        await connection.close()
        endpoint.close()

    with serving(app, lifespan="off") as port:
        asyncio.run(stay_connected(port))
    assert len(opened) == 1


@only("legacy", "modern")
def test_tool_with_an_invalid_header_is_not_listed_to_a_client_that_could_not_tell(client, upstream):
    marked = {"type": "string", "x-mcp-header": "Region"}
    properties = {
        "sound": {"a": marked},
        "twice": {"a": marked, "b": marked | {"x-mcp-header": "region"}},
        "in_a_list": {"a": {"items": marked}},
        "number": {"a": marked | {"type": "number"}},
    }
    tools = [{"name": name, "inputSchema": {"properties": each}} for name, each in properties.items()]
    upstream.answer = result(tools=tools)
    assert client.tool_names() == ["sound"]


@only(server="legacy")
def test_answer_names_the_task_that_its_question_named(connect, upstream):
    meta = {"_meta": {RELATED: {"taskId": "7"}}}
    upstream.answer = Events({"id": "q", **QUESTION, "params": QUESTION["params"] | meta}, DONE)
    connect(FORM).call("echo", lambda _: {"action": "accept"})
    answers = [each["result"] for each in upstream.notified if each.get("id") == "q"]
    assert answers == [{"action": "accept"} | meta]
