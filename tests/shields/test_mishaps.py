"""Owned handles when a server fails halfway, and in the answers beside a call's result."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import JSONResponse, Response

from tests.fuzz.campaigns import script
from tests.shields.conftest import OPEN, new_id, text
from tests.support.raw_client import RawClient, text_of
from tests.support.recording import Events, result
from tests.support.servers import eventually

REFERENCES = ({"type": "ref/resource", "uri": "note://{id}"}, {"type": "ref/prompt", "name": "review"})


def error(message, code=-32603):
    return lambda request: JSONResponse(
        {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}}
    )


def owns(client, upstream, handle):
    upstream.reset()
    return not client.call("get", id=handle).get("isError")


def test_a_deletion_of_unknown_outcome_stays_so_when_its_retry_fails(alice, bob, upstream, make):
    handle = make(alice)
    upstream.answer = lambda _: Response(status_code=500)
    alice.call("delete", id=handle)
    upstream.answer = result(**text("There is no such note."), isError=True)
    alice.call("delete", id=handle)
    make(bob, handle)
    assert [owns(each, upstream, handle) for each in (alice, bob)] == [False, True]


@pytest.mark.parametrize("eras", [("modern", "legacy")])
def test_a_deletion_that_is_declined_in_a_later_round_leaves_no_doubt(alice, bob, upstream, make):
    handle, params = make(alice), {"message": "Sure?", "requestedSchema": OPEN}
    question = {"id": "q", "method": "elicitation/create", "params": params}
    upstream.answer = Events(question, {"result": text("Kept.")})
    assert text_of(alice.call("delete", lambda _: {"action": "decline"}, id=handle)) == "Kept."
    upstream.answer = result(**text({"id": handle}))
    assert bob.call("create")["isError"]


@pytest.mark.parametrize("ref", REFERENCES)
def test_a_completion_does_not_tell_whether_anothers_handle_fits(alice, bob, upstream, make, ref):
    theirs, seen = make(alice), []
    for answer in (
        result(completion={"values": [theirs], "total": 1, "hasMore": False}),
        result(completion={"values": [], "total": 0, "hasMore": False}),
        error(f"Nothing starts so. Did you mean {theirs}?"),
    ):
        upstream.answer = answer
        seen.append(bob.request("completion/complete", ref=ref, argument={"name": "id", "value": "n"}))
    assert [each["result"]["completion"] for each in seen] == [{"values": []}] * 3


def test_an_own_uri_does_not_vouch_for_the_values_of_a_completion(alice, bob, upstream, make):
    theirs, ref = make(alice), {"type": "ref/resource", "uri": f"note://{make(bob)}"}
    upstream.answer = result(completion={"values": [theirs]})
    answer = bob.request("completion/complete", ref=ref, argument={"name": "id", "value": ""})
    assert answer["result"]["completion"] == {"values": []}


def test_a_completion_names_its_argument_in_one_way(bob, upstream):
    argument = {"name": "style", "Name": "id", "value": ""}
    assert "error" in bob.request("completion/complete", ref=REFERENCES[1], argument=argument)
    assert upstream.calls == []


@pytest.mark.parametrize("method", ["tasks/get", "tasks/update", "tasks/cancel"])
def test_no_answer_about_the_task_of_a_list_shows_other_entries(bob, upstream, method):
    task = {"taskId": new_id(), "status": "working"}
    upstream.answer = result(resultType="task", **task)
    task_id = bob.call("search")["taskId"]
    done = {"status": "completed", "result": text({"notes": [{"id": "old", "title": "secret"}]})}
    for upstream.answer in (result(**task | done, statusMessage="secret"), error("Bad row: secret")):
        assert "secret" not in str(bob.request(method, taskId=task_id))


def test_a_task_is_followed_past_a_poll_that_fails(alice, upstream):
    handle, task = new_id(), {"taskId": new_id(), "status": "working"}
    answers = [
        result(resultType="task", **task),
        error("Busy."),
        result(**task | {"status": "completed", "result": text({"id": handle})}),
    ]
    upstream.answer = lambda request: (answers.pop(0) if answers else result(content=[]))(request)
    alice.call("create")
    eventually(lambda: not alice.call("get", id=handle).get("isError"))


HOLDER = """
import time

@tiny.tool()
def hold(path):
    open(path, "x").close()
    while os.path.exists(path):
        time.sleep(0.01)
    return "Done."
"""
ONE_LINE = """
version: 1
rules: [{id: all, tools: ["*/*"], effect: allow}]
shields: {one_at_a_time: [{id: one, tools: ["*/hold"], wait: 1s}]}
"""


def test_processes_of_two_users_take_turns_at_one_file(deploy, tmp_path):
    servers = {"app": {"command": script(tmp_path, HOLDER), "sandbox": False}}
    weir, path = deploy(servers=servers, policy=ONE_LINE).start(), tmp_path / "held"
    alice, bob = (RawClient(f"{weir.url}/mcp/app", weir.gateway_token("app")) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        pool.submit(alice.call, "hold", path=str(path))
        eventually(path.exists)
        answer = bob.call("hold", path=str(path))
        path.unlink()
    assert "busy, so the call has not run" in text_of(answer)
