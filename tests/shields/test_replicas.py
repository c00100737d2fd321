"""Two workers and a second replica, on each kind of database, in front of a server that loses writes."""

import asyncio
import contextlib
import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from sqlalchemy import func, select, update
from starlette.requests import Request
from starlette.responses import JSONResponse

from mcpweir_core.storage.schema import turns
from mcpweir_policies.shields.turns import LEASE_SECONDS
from tests.support.raw_client import TASKS, RawClient, text_of
from tests.support.servers import eventually, serving

POLICY = """
version: 1
rules: [{id: all, tools: ["*/*"], effect: allow}]
shields:
  handles:
    - id: item
      minted_by: [{tools: ["*/add", "*/slow", "*/job"], text: "Added {}"}]
      taken_by: [{tools: ["*/get"], arguments: [id]}]
    - id: name
      minted_by: [{tools: ["*/claim"], argument: name}]
  one_at_a_time:
    - {id: patient, tools: ["*/add", "*/slow", "*/job"], reads: ["*/get", "*/browse"]}
    - {id: hasty, tools: ["*/slow", "*/try", "*/job"], wait: 1s}
"""


class Racy:
    """`slow`, `browse` and the task of `job` last until the gate opens."""

    def __init__(self):
        self.items, self.gate, self.begun = [], threading.Event(), []

    async def __call__(self, scope, receive, send):
        message = await Request(scope, receive).json()
        answer = {"jsonrpc": "2.0", "id": message.get("id"), "result": await self.answer(message)}
        await JSONResponse(answer, 200 if message["method"] != "initialize" else 400)(scope, receive, send)

    async def answer(self, message):
        names, tool = ("add", "slow", "job", "get", "browse", "try", "claim"), message["params"].get("name")
        if message["method"] == "tasks/get":
            done = {"status": "completed", "result": {"content": []}}
            return {"taskId": "1", "status": "working"} | (done if self.gate.is_set() else {})
        if message["method"] != "tools/call":
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
            return {"tools": tools, "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        self.begun.append(tool)
        if tool == "job":
            return {"resultType": "task", "taskId": "1", "status": "working"}
        before = list(self.items)
        await asyncio.sleep(0.005)
        while tool in ("slow", "browse") and not self.gate.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        if tool in ("add", "slow"):
            self.items = [*before, tool]
        return {"content": [{"type": "text", "text": f"Added {len(before)}"}]}


@pytest.fixture(scope="module")
def racy():
    with serving(server := Racy(), lifespan="off") as port:
        server.url = f"http://127.0.0.1:{port}/mcp"
        yield server


@pytest.fixture(scope="module")
def fleet(deploy_for_module, new_database, racy, tmp_path_factory):
    """The first replica has two workers. The second is one process, which the last test kills."""
    database = new_database() or f"sqlite:///{tmp_path_factory.mktemp('shared') / 'weir.db'}"
    settings = {"servers": {"app": {"upstream": racy.url}}, "database": database, "policy": POLICY}
    first = deploy_for_module(**settings)
    machines = [first.add_client("--server=app") for _ in range(2)]
    second = deploy_for_module(issuer=first.issuer, **settings)
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda start: start(), (lambda: first.start_process("--workers=2"), second.start_process)
            )
        )
    first.tokens = [first.machine_token(each).json()["access_token"] for each in machines]
    yield first, second
    first.stop()
    second.stop()


@pytest.fixture
def connect(fleet, racy):
    def connect(replica=0, user=0, era="modern"):
        return RawClient(f"{fleet[replica].url}/mcp/app", fleet[0].tokens[user], era, TASKS)

    racy.gate.clear()
    racy.begun.clear()
    yield connect
    racy.gate.set()


@contextlib.contextmanager
def database(fleet):
    with fleet[0].store() as store, store.database.transaction() as connection:
        yield connection


def tickets(fleet):
    with database(fleet) as connection:
        return connection.scalar(select(func.count()).select_from(turns))


def hang_up_on(client, tool):
    with pytest.raises(httpx2.ReadTimeout):
        httpx2.post(
            client.url, **client.options(client.body("tools/call", name=tool)), timeout=0.3, trust_env=False
        )


def test_no_write_is_lost_and_each_handle_has_one_owner_everywhere(connect, racy):
    callers = list(itertools.product((0, 1), (0, 1), ("modern", "legacy"))) * 3
    clients, before = [connect(*each) for each in callers], len(racy.items)
    with ThreadPoolExecutor(len(clients)) as pool:
        made = [text_of(each).split()[1] for each in pool.map(lambda client: client.call("add"), clients)]
        claims = list(pool.map(lambda client: client.call("claim", name="home"), clients))
    assert len(racy.items) - before == len(set(made)) == len(clients)
    assert (
        len({user for (_, user, _), each in zip(callers, claims, strict=True) if not each.get("isError")})
        == 1
    )
    for (replica, user, _), handle in list(zip(callers, made, strict=True))[:8:2]:
        answers = [connect(1 - replica, each).call("get", id=handle) for each in (user, 1 - user)]
        assert [bool(each.get("isError")) for each in answers] == [False, True]


def test_reads_run_together_and_a_write_waits_for_them(connect, racy, fleet):
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(connect(replica).call, "browse") for replica in (0, 1)]
        eventually(lambda: racy.begun == ["browse"] * 2)
        calls.append(pool.submit(connect().call, "add"))
        eventually(lambda: tickets(fleet) == 3)
        assert racy.begun == ["browse"] * 2
        racy.gate.set()
    assert [each.result().get("isError") for each in calls] == [None] * 3


def test_a_turn_outlasts_its_client_and_waiting_is_bounded(connect, racy):
    hang_up_on(connect(0), "slow")
    handle = str(len(racy.items))
    assert "busy, so the call has not run" in text_of(connect(1).call("try"))
    assert racy.begun == ["slow"]
    racy.gate.set()
    assert not connect(1).call("try").get("isError")
    assert not connect(1).call("get", id=handle).get("isError")


def test_a_turn_lasts_as_long_as_its_task(connect, racy, fleet):
    assert connect(0).call("job")["resultType"] == "task"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(connect(1).call, "add")
        eventually(lambda: tickets(fleet) == 3)
        assert racy.begun == ["job"]
        racy.gate.set()
    assert not waiting.result().get("isError")


def test_the_line_moves_on_once_a_killed_holders_lease_ends(connect, racy, fleet):
    with ThreadPoolExecutor() as pool:
        pool.submit(connect(1).call, "slow")
        eventually(lambda: racy.begun == ["slow"])
        os.kill(fleet[1].process.pid, signal.SIGKILL)
        with database(fleet) as connection:
            orphans = connection.scalars(select(turns.c.id)).all()
        waiting = pool.submit(connect(0).call, "add")
        eventually(lambda: tickets(fleet) == 3)
        assert racy.begun == ["slow"]
        with database(fleet) as connection:  # in place of waiting for that long
            aged = update(turns).values(expires_at=turns.c.expires_at - LEASE_SECONDS)
            connection.execute(aged.where(turns.c.id.in_(orphans)))
    assert not waiting.result().get("isError")
