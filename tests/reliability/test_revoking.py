import sys

from mcpweir_core.durations import HOUR
from tests.support import stdio_server
from tests.support.raw_client import FORM, TASKS, RawClient
from tests.support.servers import eventually


def test_a_revocation_outlasts_its_tokens_although_the_clock_has_stepped_back(deploy, clock):
    weir = deploy().start()
    revoked, other = (weir.add_client("--server=wiki") for _ in range(2))
    tokens = [weir.machine_token(each).json()["access_token"] for each in (revoked, other)]
    clock.shift(-9 * HOUR)
    weir.command("revoke", "--client", revoked["client_id"])
    clock.shift(9 * HOUR)
    weir.keep_up()
    weir.restart()
    assert list(map(weir.accepts, tokens)) == [False, True]


def test_a_revoked_callers_open_question_does_not_hold_its_process(deploy):
    notes = {"command": [sys.executable, "-S", stdio_server.__file__, "refuse"], "max_processes": 1}
    weir = deploy(servers={"notes": notes}).start()
    url, machine = f"{weir.url}/mcp/notes", weir.add_client("--server=notes")
    asked = RawClient(url, weir.machine_token(machine).json()["access_token"], "modern", FORM | TASKS)
    task = asked.request("tasks/get", taskId=asked.call("report")["taskId"])["result"]
    assert task["inputRequests"]
    other = RawClient(url, weir.gateway_token("notes"))
    assert "all are in use" in other.call("about")["message"]
    weir.command("revoke", "--client", machine["client_id"])
    eventually(lambda: "content" in other.call("about"))
