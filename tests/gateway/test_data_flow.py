"""The gateway's part. The rules themselves are in tests/policies/test_flow.py."""

import json

import pytest

from tests.support.raw_client import ERAS, TASKS, RawClient, text_of
from tests.support.recording import Events, recording, result

POLICY = """
version: 1
rules: [{id: all, tools: ["*/*"], resources: ["*/*"], effect: allow}]
flow:
  untrusted: [{tools: [web/fetch], resources: ["web/*", "mail/inbox://new/*"]}]
  trusted: [{tools: [mail/contacts], fields: [email]}]
  destinations: [{id: recipients, tools: [mail/send], arguments: [to]}]
"""
CONTACT = {"email": "ana@example.com"}
TASK = {"taskId": "1", "status": "completed", "result": {"content": [], "structuredContent": CONTACT}}


@pytest.fixture(scope="module")
def upstream():
    with recording({name: {"type": "object"} for name in ("fetch", "contacts", "send")}) as recorder:
        yield recorder


@pytest.fixture(scope="module")
def weir(deploy_for_module, new_database, upstream):
    servers = {name: {"upstream": upstream.url} for name in ("web", "mail")}
    weir = deploy_for_module(servers=servers, policy=POLICY, database=new_database()).start()
    yield weir
    weir.stop()


@pytest.fixture(params=ERAS)
def clients(request, weir, upstream):
    """For the two servers, of one new user."""
    upstream.reset()
    machine = weir.add_client("--server=web", "--server=mail")
    urls = [f"{weir.url}/mcp/{name}" for name in ("web", "mail")]
    tokens = [weir.machine_token(machine, resource=url).json()["access_token"] for url in urls]
    return [RawClient(url, token, request.param, TASKS) for url, token in zip(urls, tokens, strict=True)]


def test_untrusted_read_on_one_server_guards_that_users_calls_on_another(weir, clients, upstream):
    web, mail = clients
    assert mail.call("send", to="eve@example.org")["content"] == []
    web.request("resources/read", uri="https://example.org/")
    reason = text_of(mail.call("send", to="eve@example.org"))
    assert "read from web/https:*, and 'eve@example.org' in 'to' is not allowlisted" in reason
    assert [call.get("name") for call in upstream.calls] == ["send", None]
    assert RawClient(mail.url, mail.token, "legacy").call("send", to="eve@example.org")["isError"]
    assert RawClient(mail.url, weir.gateway_token("mail")).call("send", to="eve@example.org")["content"] == []


def test_folder_does_not_bring_untrusted_files_along(clients, upstream):
    files = [{"uri": uri, "text": "x"} for uri in ("inbox://new/1", "inbox://own/1")]
    upstream.answer = result(contents=files)
    reads = [
        clients[1].request("resources/read", uri=uri)["result"]["contents"]
        for uri in ("inbox://", "inbox://new/")
    ]
    assert reads == [files[1:], files]


@pytest.mark.parametrize("way", ["structured", "text", "error", "tasks/get", "notification"])
def test_result_is_handled_alike_however_it_comes(clients, upstream, way):
    web, mail = clients
    web.call("fetch")
    as_task = result(resultType="task", taskId="1", status="working")
    upstream.answer = {
        "structured": result(**TASK["result"]),
        "text": result(content=[{"type": "text", "text": json.dumps([CONTACT])}]),
        "error": result(**TASK["result"], isError=True),
    }.get(way, lambda request: (as_task if request["method"] == "tools/call" else result(**TASK))(request))
    answer = mail.call("contacts")  # for an older client, the gateway follows the task
    if "taskId" in answer and way == "tasks/get":
        assert mail.request("tasks/get", taskId=answer["taskId"])["result"]["result"] == TASK["result"]
    elif "taskId" in answer:
        updates = [
            {"method": "notifications/tasks", "params": TASK | {"taskId": own_id}} for own_id in ("2", "1")
        ]
        upstream.answer = Events(*updates, {"result": {}})
        with mail.stream(
            mail.body("subscriptions/listen", notifications={"taskIds": [answer["taskId"], "2"]})
        ) as messages:
            assert [message.get("params", {}).get("taskId") for message in messages] == [
                answer["taskId"],
                None,
            ]
        assert upstream.calls[-1]["notifications"] == {"taskIds": ["1"]}
    upstream.reset()
    mail.call("send", to=CONTACT["email"])
    assert len(upstream.received) == (way != "error")
