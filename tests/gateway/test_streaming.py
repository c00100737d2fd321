import json
import threading

from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse

from tests.gateway.conftest import only
from tests.support.deployment import claims_of
from tests.support.raw_client import RawClient, messages_of
from tests.support.recording import Events
from tests.support.servers import eventually

LOG = {"method": "notifications/message", "params": {"level": "error", "data": "a\u2028b"}}
DONE = {"result": {"content": []}}
LOGGING = {"io.modelcontextprotocol/logLevel": "info"}


def call_of(client):
    return client.body("tools/call", name="echo", _meta=LOGGING if client.era == "modern" else {})


def cancellations(upstream):
    return [
        each["params"]["requestId"]
        for each in upstream.notified
        if each.get("method", "").endswith("cancelled")
    ]


def test_each_event_is_flushed_as_it_comes(weir, client, upstream):
    go_on = threading.Event()
    upstream.answer = Events(LOG, go_on, DONE)
    with weir.http.stream("POST", client.url, **client.options(call_of(client))) as response:
        assert response.headers["content-type"] == "text/event-stream"
        assert response.headers["x-accel-buffering"] == "no"
        received = messages_of(response)
        assert next(received)["params"] == LOG["params"]
        go_on.set()
        assert [message["result"]["content"] for message in received] == [[]]


def test_list_is_filtered_after_a_notification_and_whatever_its_media_type(client, upstream):
    listed = {"result": {"tools": [{"name": "wipe"}, {"name": "echo"}]}}
    upstream.answer = Events(LOG, listed)
    assert client.tool_names(cursor="1") == ["echo"]
    upstream.answer = lambda request: JSONResponse(listed | {"id": request["id"]}, media_type="text/x-odd")
    assert client.tool_names(cursor="1") == ["echo"]
    upstream.answer = lambda request: Response(
        f"{json.dumps(LOG)}\n{json.dumps(listed | {'id': request['id']})}"
    )
    assert client.tool_names(cursor="1") == ["echo"]


@only("modern", "modern")
def test_subscription_covers_only_what_the_caller_may_read(client, upstream):
    uris = ["doc://secret/a", "doc://public/a"]
    upstream.answer = Events(
        *({"method": "notifications/resources/updated", "params": {"uri": uri}} for uri in uris), DONE
    )
    with client.stream(
        client.body("subscriptions/listen", notifications={"resourceSubscriptions": uris})
    ) as messages:
        assert [message.get("params") for message in messages] == [{"uri": uris[1]}, None]
    assert upstream.calls[0]["notifications"] == {"resourceSubscriptions": uris[1:]}


@only(server="legacy")
def test_older_server_is_subscribed_only_to_what_the_caller_may_read(client, upstream):
    uris = ["doc://secret/a", "doc://public/a"]
    if client.era == "legacy":
        assert ["result" in client.request("resources/subscribe", uri=uri) for uri in uris] == [False, True]
    else:
        with client.stream(
            client.body("subscriptions/listen", notifications={"resourceSubscriptions": uris})
        ) as messages:
            assert next(messages)["params"]["notifications"] == {"resourceSubscriptions": uris[1:]}
    eventually(lambda: len(upstream.received) == 2)
    assert [(each["message"]["method"], each["message"]["params"]) for each in upstream.received] == [
        (f"resources/{verb}", {"uri": uris[1]}) for verb in ("subscribe", "unsubscribe")
    ]


def test_cancellation_is_translated(client, upstream):
    upstream.answer = events = Events(LOG, threading.Event())
    with client.stream(call := call_of(client)) as messages:
        next(messages)
        if client.era == "legacy":
            client.post(
                {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call["id"]}}
            )
            assert list(messages) == []
    assert events.closed.wait(0.9)  # before the server's timeout
    if upstream.era == "legacy":
        assert eventually(lambda: cancellations(upstream)) == [upstream.received[0]["message"]["id"]]


@only(client="legacy")
def test_older_client_that_hangs_up_cancels_nothing(client, upstream):
    go_on = threading.Event()
    upstream.answer = events = Events(LOG, go_on, DONE)
    with client.stream(call_of(client)) as messages:
        next(messages)
    assert not events.closed.wait(0.5)
    go_on.set()
    assert (events.closed.wait(10), cancellations(upstream), len(upstream.received)) == (True, [], 1)


def test_open_streams_end_when_their_token_is_revoked(weir, connect, upstream):
    client = connect(token=weir.gateway_token(upstream.era, groups=["staff"]))
    upstream.answer = events = Events(*[LOG, threading.Event()] * 2)
    with client.stream(call_of(client)) as messages:
        next(messages)
        weir.command("revoke", "--client", claims_of(client.token)["client_id"])
        assert ["cut off" in message["error"]["message"] for message in messages] == [True]
    assert events.closed.wait(10)


def test_broken_stream_ends_with_an_error_and_is_not_retried(client, upstream):
    for script, problem in [
        ([], "without an answer"),
        ([threading.Event()], "in time"),
        ([DONE | {"id": "x"}], "as an MCP"),
    ]:
        upstream.reset()
        upstream.answer = Events(LOG, *script)
        with client.stream(call := call_of(client)) as messages:
            _, last = messages
        assert (last["id"], problem in last["error"]["message"], len(upstream.received)) == (
            call["id"],
            True,
            1,
        )


def test_nothing_unparsed_is_relayed(client, upstream):
    for answer in [
        Response("<html>internal detail</html>", 200),
        Response("internal detail", 500),
        JSONResponse([DONE]),
        JSONResponse(DONE, 401, {"WWW-Authenticate": "Bearer internal detail"}),
        RedirectResponse("/elsewhere", 307),
        StreamingResponse(iter([b" " * 2**20] * 33)),
    ]:
        upstream.reset()
        upstream.answer = lambda _, answer=answer: answer
        response = client.post(call_of(client))
        assert (response.json()["error"]["code"], len(upstream.received)) == (-32603, 1)
        assert response.status_code == (502 if client.era == "modern" else 200)
        assert "internal detail" not in response.text + str(response.headers)


def test_servers_own_error_is_relayed_without_its_headers(client, upstream):
    error = {"code": -32021, "message": "Needs elicitation", "data": {"a": 1}}
    upstream.answer = lambda request: JSONResponse(
        {"id": request["id"], "error": error}, 400, {"Set-Cookie": "a=b"}
    )
    response = client.post(call_of(client))
    assert (response.json()["error"], "set-cookie" in response.headers) == (error, False)


@only(server="modern")
def test_error_without_an_id_reaches_the_client(client, upstream):
    error = {"code": -32600, "message": "Too large"}
    upstream.answer = lambda _: JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
    assert client.post(call := call_of(client)).json() == {"jsonrpc": "2.0", "id": call["id"], "error": error}


@only("modern", "modern")
def test_dead_or_slow_upstream_gives_a_clear_error_and_holds_up_no_other(weir, client, upstream, recorders):
    upstream.answer = Events(LOG, threading.Event())
    recorders["legacy"].reset()
    with client.stream(call_of(client)) as messages:
        next(messages)
        down = RawClient(f"{weir.url}/mcp/down", weir.staff_token("down"))
        assert down.call("echo") == {"code": -32603, "message": "The server 'down' cannot be reached."}
        assert RawClient(f"{weir.url}/mcp/legacy", weir.staff_token("legacy")).call("echo")["content"] == []


@only("modern", "modern")
def test_subscription_ends_with_its_tokens_life_but_a_call_may_finish(weir, connect, upstream, clock):
    client, go_on = connect(token=weir.gateway_token("modern", groups=["staff"])), threading.Event()
    clock.move_to(claims_of(client.token)["exp"] - 0.3, tick=False)
    upstream.answer = Events(LOG, go_on, DONE)
    listen = client.body("subscriptions/listen", notifications={})
    with client.stream(call_of(client)) as call, client.stream(listen) as subscription:
        assert [message["method"] for message in subscription] == [LOG["method"]]
        go_on.set()
        assert "result" in list(call)[-1]
