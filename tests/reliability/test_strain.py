"""A real process with few files, little memory and, for a while, no room on its disk."""

import asyncio
import contextlib
import json
import resource
import socket
import sys

import pytest
from starlette.responses import StreamingResponse

from benchmarks import load
from mcpweir.connections import make_room
from mcpweir.demo.processes import python_module
from tests.support import deployment
from tests.support.deployment import CALLBACK, PASSWORD
from tests.support.raw_client import RawClient
from tests.support.recording import recording

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")


@pytest.fixture(scope="module")
def upstream():
    with recording({"echo": {"type": "object"}}) as recorder:
        yield recorder


@pytest.fixture(scope="module")
def weir(deploy_for_module, upstream):
    weir = deploy_for_module(servers={"shop": {"upstream": upstream.url}})
    limits = ["prlimit", "--nofile=1024:", f"--data={1 << 30}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deployment, "python_module", lambda *words: [*limits, *python_module(*words)])
        return weir.start_process()


@pytest.fixture
def client(weir, upstream):
    upstream.reset()
    return RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop"))


def test_a_thousand_open_streams_leave_room_for_a_call(weir, upstream, client):
    if make_room() < 1500:
        pytest.skip("the hard limit on open files is too low")

    async def stream():
        yield b":\n\n"
        await asyncio.Event().wait()

    upstream.answer = lambda _: StreamingResponse(stream(), media_type="text/event-stream")
    options = client.options(client.body("subscriptions/listen", notifications={"toolsListChanged": True}))
    request = load.post(weir.port, "/mcp/shop", options["headers"], options["content"])
    with contextlib.ExitStack() as stack:
        streams = [
            stack.enter_context(socket.create_connection(("127.0.0.1", weir.port), 30)) for _ in range(1000)
        ]
        for each in streams:
            each.sendall(request)
        assert {each.recv(12) for each in streams} == {b"HTTP/1.1 200"}
        upstream.reset()
        assert client.call("echo")["content"] == []


@pytest.mark.parametrize("media_type", ["application/json", "text/event-stream"])
def test_an_endless_answer_is_refused_by_its_limit(upstream, client, media_type):
    async def endless():
        while True:
            yield b"data: " + b"a" * 500_000 + b"\n"
            await asyncio.sleep(0)

    upstream.answer = lambda _: StreamingResponse(endless(), media_type=media_type)
    assert "32 MiB" in client.call("echo")["message"]


def test_nothing_runs_unrecorded_on_a_full_disk_and_all_works_again_after_it(weir, upstream, client):
    machine, flow = weir.add_client("--server=shop"), weir.flow(resource=client.url)
    refresh_token = flow.tokens()["refresh_token"]

    def statuses():
        answers = [
            client.post(client.body("tools/call", name="echo")),
            weir.machine_token(machine),
            weir.refresh(refresh_token),
            weir.register(),
            weir.browser.submit(
                weir.browser.get(f"{weir.url}/sign-in"), username=weir.user, password=PASSWORD
            ),
            weir.http.get("/readyz"),
        ]
        return [each.status_code for each in answers]

    usual = resource.prlimit(weir.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    try:
        assert statuses() == [503] * 6
        assert upstream.received == []
    finally:
        resource.prlimit(weir.process.pid, resource.RLIMIT_FSIZE, usual)
    assert statuses() == [200, 200, 200, 201, 200, 200]
    weir.command("log", "verify")


def test_each_limit_on_a_request_refuses_by_name(weir, client):
    def call(content):
        body = client.body("tools/call", name="echo", arguments={"a": "HERE"})
        return client.post(body, content=json.dumps(body).replace('"HERE"', content))

    uris = {"resourceSubscriptions": [f"doc://{number}" for number in range(1001)]}
    grant = {"grant_type": "client_credentials", **weir.add_client("--server=shop")}
    refusals = [
        ("64 KiB", weir.http.get("/healthz", headers={"X-Long": "a" * 66_000})),
        ("64 KiB", weir.token(scope="a" * 66_000)),
        ("100 parameters", weir.token(**{f"p{number}": "a" for number in range(101)})),
        ("16 KiB", weir.register(redirect_uris=[f"{CALLBACK}/{n}{'a' * 1900}" for n in range(10)])),
        ("16 KiB", weir.http.get("/userinfo", headers={"Authorization": f"Bearer {'a' * 17_000}"})),
        ("8 KiB", weir.http.post("/token", data=grant, headers={"DPoP": "a" * 9000})),
        ("4 MiB", call(json.dumps("a" * (4 << 20)))),
        ("64 levels", call("[" * 65 + "]" * 65)),
        ("64 levels", call("[" * 1_000_000 + "]" * 1_000_000)),
        ("1,000 entries", client.post(client.body("subscriptions/listen", notifications=uris))),
    ]
    assert [(limit, each.text) for limit, each in refusals if limit not in each.text] == []
