import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import stdio_server
from tests.support.raw_client import ERAS, FORM, TASKS, RawClient
from tests.support.servers import eventually


def server(manner="refuse", **settings):
    return {"command": [sys.executable, "-S", stdio_server.__file__, manner], **settings}


def about(client):
    return client.call("about")["structuredContent"]


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


@pytest.fixture(scope="module")
def weir(deploy_for_module):
    servers = {
        "own": server(env={"FILE": "{state}/data", "DEBUG": True, "PORT": 80}),
        "shared": server(shared=True),
        "capped": server(max_processes=1, idle_timeout="2s"),
        "exit": server("exit"),
        "silent": server("silent"),
        "modern": server("modern"),
        "absent": {"command": ["./no-such-program"]},
    }
    weir = deploy_for_module(servers=servers).start()
    weir.connect = lambda name, *options: RawClient(
        f"{weir.url}/mcp/{name}", weir.gateway_token(name), *options
    )
    return weir


def test_each_user_has_a_process_a_home_and_nothing_else(weir):
    client = weir.connect("own", "modern", {"roots": {}})
    first, second = about(client), about(weir.connect("own"))
    assert about(RawClient(client.url, client.token, "legacy")) == first
    assert first["pid"] != second["pid"]
    environment = first["environment"]
    assert all(environment[name] != second["environment"][name] for name in ("HOME", "FILE", "TMPDIR"))
    assert environment.keys() <= {
        "HOME",
        "TMPDIR",
        "FILE",
        "DEBUG",
        "PORT",
        "PATH",
        "LANG",
        "LC_ALL",
        "LC_CTYPE",
        "TZ",
    }
    assert (environment["DEBUG"], environment["PORT"], first["folder"]) == (
        "true",
        "80",
        str(weir.config_path.parent),
    )
    assert Path(environment["FILE"]).parent.stat().st_mode & 0o777 == 0o700
    assert "roots" not in first["client"]


def test_shared_process_keeps_callers_apart(weir):
    clients = [weir.connect("shared", era) for era in ERAS]
    assert about(clients[0])["pid"] == about(clients[1])["pid"]
    assert "elicitation" not in about(clients[0])["client"]
    bodies = [
        each.body("tools/call", name="hang", _meta={"progressToken": each.era}) | {"id": 1}
        for each in clients
    ]
    with clients[0].stream(bodies[0]) as first, clients[1].stream(bodies[1]) as second:
        assert [next(stream)["params"]["progressToken"] for stream in (first, second)] == list(ERAS)
        clients[1].post({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})


def test_task_id_ends_with_a_shared_process(weir):
    first, second = (weir.connect("shared", "modern", TASKS) for _ in range(2))
    task_id = first.call("report")["taskId"]
    first.call("crash")
    second.call("report")  # which the new process gives the same number
    assert first.request("tasks/get", taskId=task_id)["error"]["message"] == "Unknown task."
    assert weir.connect("shared").call("report")["code"] == -32021


def test_crashed_process_is_started_again_with_its_state(weir, caplog):
    before = about(client := weir.connect("own"))
    assert client.call("crash") == {"code": -32603, "message": "The server 'own' exited."}
    after = about(client)
    assert (after["pid"] != before["pid"], after["environment"]) == (True, before["environment"])
    assert "secret last words" in Path(after["environment"]["HOME"]).with_name("stderr.log").read_text()
    assert "secret" not in caplog.text


def test_processes_are_capped_and_idle_ones_end(weir):
    first, second = weir.connect("capped"), weir.connect("capped")
    pid = about(first)["pid"]
    with first.stream(first.body("tools/call", name="hang", _meta={"progressToken": 1})) as messages:
        next(messages)
        assert "limit of 1 processes" in second.call("about")["message"]
    successor = about(second)["pid"]
    assert not is_running(pid)
    eventually(lambda: not is_running(successor))


@pytest.mark.parametrize("name", ["exit", "silent", "modern"])
def test_server_that_dislikes_the_probe_still_works(weir, name, monkeypatch):
    monkeypatch.setattr("mcpweir_core.client.handshake._PROBE_SECONDS", 0.1)
    assert about(weir.connect(name, "legacy" if name == "modern" else "modern"))["pid"]


def test_question_goes_to_nobody_while_two_sessions_could_be_meant(weir):
    asker = weir.connect("own", "legacy", FORM)
    other = RawClient(asker.url, asker.token, "legacy", FORM)
    with other.stream(call := other.body("tools/call", name="hang", _meta={"progressToken": 1})) as messages:
        next(messages)
        assert asker.call("report", lambda _: {"from": "the asker"})["structuredContent"]["code"] == -32601
        other.post(
            {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call["id"]}}
        )
        assert list(messages) == []


def test_killed_supervisor_leaves_no_worker_and_no_process(deploy):
    weir = deploy(servers={"own": server(timeout="1s")}).start_process("--workers=2")
    client = RawClient(f"{weir.url}/mcp/own", weir.gateway_token("own"))
    pid = about(client)["pid"]
    client.call("sleep", seconds=20)
    weir.process.kill()
    eventually(lambda: not is_running(pid), seconds=15)
    weir.start_process()
    assert about(client)["pid"] != pid


def test_missing_program_gives_a_clear_error(weir):
    assert weir.connect("absent").call("about")["message"] == "The server 'absent' could not be started."


@pytest.mark.parametrize("way", ["modern", "legacy", "legacy with a task"])
def test_older_servers_task_and_its_question_reach_any_client(weir, way):
    client, answer = weir.connect("own", way.split()[0], FORM | TASKS), {"action": "accept"}
    if way == "legacy":
        outcome = client.call("report", lambda _: answer)
    elif way == "modern":
        task_id = client.call("report")["taskId"]
        asked = client.request("tasks/get", taskId=task_id)["result"]["inputRequests"]
        client.request("tasks/update", taskId=task_id, inputResponses=dict.fromkeys(asked, answer))
        outcome = client.request("tasks/get", taskId=task_id)["result"]["result"]
    else:
        task = client.request("tools/call", name="report", task={})["result"]["task"]
        outcome = client.request("tasks/result", lambda _: answer, taskId=task["taskId"])["result"]
    assert outcome["structuredContent"] == answer


def test_workers_share_one_process_for_a_user_and_end_it(deploy):
    weir = deploy(servers={"own": server()}).start_process("--workers=2")
    url, token = f"{weir.url}/mcp/own", weir.gateway_token("own")
    eventually(lambda: len(weir.records("worker.started")) == 2, seconds=30)
    with ThreadPoolExecutor(8) as pool:  # each client has a connection of its own, to either worker
        (pid,) = set(
            pool.map(lambda number: about(RawClient(url, token, ERAS[number % 2]))["pid"], range(24))
        )
    assert RawClient(url, token, "legacy", FORM).call("report", lambda _: {"a": 1})["structuredContent"] == {
        "a": 1
    }
    weir.stop()
    assert not is_running(pid)
    assert "Traceback" not in weir.log_path.read_text()
