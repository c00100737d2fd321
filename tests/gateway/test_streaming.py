import asyncio
import json
import threading

import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse

from tests.support.deployment import claims_of
from tests.support.mcp_requests import mcp_request, message

CALL = message("tools/call", name="echo")
PROGRESS = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"message": "a\u2028b"}}
DONE = {"jsonrpc": "2.0", "id": 7, "result": {"content": []}}


class Events:
    """An upstream's stream. At a threading.Event in the script, it waits for the test."""

    def __init__(self, *script):
        self.script = script
        self.closed = threading.Event()

    def __call__(self, _request):
        return StreamingResponse(self.play(), media_type="text/event-stream")

    async def play(self):
        try:
            for step in self.script:
                if isinstance(step, threading.Event):
                    while not step.is_set():  # noqa: ASYNC110
                        await asyncio.sleep(0.01)
                else:
                    yield f"data: {json.dumps(step, ensure_ascii=False)}\r\n\r\n"
        finally:
            self.closed.set()


def messages_of(response):
    for chunk in response.iter_bytes():
        for event in chunk.split(b"\n\n"):
            if event.startswith(b"event: message\ndata: "):
                yield json.loads(event.removeprefix(b"event: message\ndata: "))


def test_each_event_is_flushed_as_it_comes(gateway, upstream):
    go_on = threading.Event()
    upstream.answer = Events(PROGRESS, go_on, DONE)
    with gateway.stream(CALL) as response:
        assert (response.headers["content-type"], response.headers["x-accel-buffering"]) == (
            "text/event-stream",
            "no",
        )
        received = messages_of(response)
        assert next(received) == PROGRESS
        go_on.set()
        assert list(received) == [DONE]


def test_streamed_list_is_filtered(gateway, upstream):
    upstream.answer = Events(PROGRESS, DONE | {"result": {"tools": [{"name": "wipe"}, {"name": "echo"}]}})
    with gateway.stream(message("tools/list")) as response:
        assert list(messages_of(response))[-1]["result"]["tools"] == [{"name": "echo"}]


def test_subscription_covers_only_what_the_caller_may_read(gateway, upstream):
    uris = ["doc://secret/a", "doc://public/a"]
    updates = [
        {"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": uri}}
        for uri in uris
    ]
    upstream.answer = Events(*updates, DONE)
    with gateway.stream(
        message("subscriptions/listen", notifications={"resourceSubscriptions": uris})
    ) as response:
        assert list(messages_of(response)) == [updates[1], DONE]
    assert upstream.received[0]["message"]["params"]["notifications"] == {"resourceSubscriptions": uris[1:]}


def test_client_that_hangs_up_cancels_the_call(gateway, upstream):
    upstream.answer = events = Events(PROGRESS, threading.Event())
    with gateway.stream(message("subscriptions/listen", notifications={})) as response:
        assert next(messages_of(response)) == PROGRESS
    assert events.closed.wait(10)


def test_open_stream_ends_when_its_token_is_revoked(gateway, upstream):
    machine = gateway.weir.add_client("--server=shop")
    upstream.answer = events = Events(PROGRESS, threading.Event())
    with gateway.stream(
        message("subscriptions/listen", notifications={}), gateway.token_for("shop", machine)
    ) as response:
        received = messages_of(response)
        assert next(received) == PROGRESS
        gateway.weir.command("revoke", "--client", machine["client_id"])
        assert list(received) == []
    assert events.closed.wait(10)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ([], "without an answer"),
        ([threading.Event()], "in time"),
        ([DONE | {"id": 8}], "did not answer as an MCP"),
        ([{"jsonrpc": "2.0", "id": 1, "method": "sampling/createMessage"}], "did not answer as an MCP"),
    ],
)
def test_broken_stream_ends_with_an_error_and_is_not_retried(gateway, upstream, script, problem):
    upstream.answer = Events(PROGRESS, *script)
    with gateway.stream(CALL) as response:
        _, last = messages_of(response)
    assert (last["id"], problem in last["error"]["message"], len(upstream.received)) == (7, True, 1)


@pytest.mark.parametrize(
    "answer",
    [
        Response("<html>internal detail</html>", 200),
        Response("internal detail", 500),
        JSONResponse([DONE]),
        JSONResponse(DONE, 401, {"WWW-Authenticate": "Bearer internal detail"}),
        RedirectResponse("/elsewhere", 307),
    ],
)
def test_nothing_unparsed_is_relayed(gateway, upstream, answer):
    upstream.answer = lambda _: answer
    response = gateway.send(CALL)
    assert (response.status_code, response.json()["error"]["code"], len(upstream.received)) == (
        502,
        -32603,
        1,
    )
    assert "internal detail" not in response.text + str(response.headers)


def test_servers_own_error_is_relayed_without_its_headers(gateway, upstream):
    error = {"jsonrpc": "2.0", "id": 7, "error": {"code": -32021, "message": "Needs elicitation"}}
    upstream.answer = lambda _: JSONResponse(error, 400, {"Set-Cookie": "mcpweir=planted"})
    response = gateway.send(CALL)
    assert (response.status_code, response.json(), "set-cookie" in response.headers) == (400, error, False)


def test_dead_upstream_gives_a_clear_error(gateway):
    response = gateway.weir.http.post("/mcp/down", **mcp_request(gateway.token_for("down"), CALL))
    assert (response.status_code, response.json()["error"]["message"]) == (
        502,
        "The server 'down' cannot be reached.",
    )


def test_error_without_an_id_reaches_the_client(gateway, upstream):
    error = {"code": -32600, "message": "Too large"}
    upstream.answer = lambda _: JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
    assert gateway.send(CALL).json() == {"jsonrpc": "2.0", "id": 7, "error": error}


def test_subscription_ends_with_its_tokens_life_but_a_call_may_finish(gateway, upstream, clock):
    token, go_on = gateway.token_for("shop"), threading.Event()
    clock.move_to(claims_of(token)["exp"] - 0.5, tick=False)
    upstream.answer = Events(PROGRESS, go_on, DONE)
    listen = message("subscriptions/listen", notifications={})
    with gateway.stream(CALL, token) as call, gateway.stream(listen, token) as subscription:
        assert DONE not in list(messages_of(subscription))
        go_on.set()
        assert list(messages_of(call)) == [PROGRESS, DONE]
