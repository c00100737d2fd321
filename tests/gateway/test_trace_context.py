import secrets

import pytest

from mcpweir_core.wire import trace_context

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = f"00-{TRACE}-00f067aa0ba902b7-01"


def context_in(carrier):
    return {name: carrier[name] for name in ("traceparent", "tracestate") if name in carrier}


def passed_on(client, upstream, headers, meta):
    assert "result" in client.post(client.body("tools/call", name="echo", _meta=meta), headers).json()
    seen = upstream.received[-1]
    assert context_in(seen["headers"]) == context_in(seen["message"]["params"].get("_meta", {}))
    return context_in(seen["headers"])


def test_context_reaches_the_server_both_ways_and_the_log(weir, client, upstream):
    trace = secrets.token_hex(16)
    context = {"traceparent": PARENT.replace(TRACE, trace), "tracestate": "a=1,b@c=2"}
    assert passed_on(client, upstream, context, {}) == context
    assert passed_on(client, upstream, {"traceparent": PARENT, "tracestate": "x=y"}, context) == context
    assert passed_on(client, upstream, {}, {"traceparent": f"{PARENT}\r\nX: y", "tracestate": "a=1"}) == {}
    assert passed_on(client, upstream, {}, {}) == {}
    assert [record.get("trace") for record in weir.records("call")[-4:]] == [trace, trace, None, None]


@pytest.mark.parametrize(
    "parent",
    [
        *(7, "", PARENT.upper(), f"{PARENT}-more", f"{PARENT}\n", f"ff{PARENT[2:]}", f"{PARENT}, {PARENT}"),
        *(PARENT.replace(TRACE, "0" * 32), f"00-{TRACE}-{'0' * 16}-01", f"01{PARENT[2:]}more"),
    ],
)
def test_invalid_parent_is_dropped(parent):
    message = {"method": "tools/call", "params": {"_meta": {"traceparent": parent, "tracestate": "a=1"}}}
    assert trace_context.settle(message, {}) == ""
    assert message["params"] == {"_meta": {}}


@pytest.mark.parametrize("state", [["a=1"], "A=1", "a=1\r\nb", "a=b=c", "a=é", "a=1," * 33, "a=" + "x" * 600])
def test_invalid_state_is_dropped_and_a_later_version_is_understood(state):
    message = {
        "method": "ping",
        "params": {"_meta": {"traceparent": f"01{PARENT[2:]}-x", "tracestate": state}},
    }
    assert trace_context.settle(message, {}) == TRACE
    assert message["params"] == {"_meta": {"traceparent": PARENT}}
