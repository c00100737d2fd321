"""A running deployment with something in each of the gateway's sealed columns."""

import contextlib

from tests.support.raw_client import RawClient, text_of
from tests.support.recording import recording

POLICY = """
version: 1
rules:
  - {id: all, tools: ["shop/*"], effect: allow}
  - {id: large, tools: [shop/refund], effect: ask, approvers: [group:finance]}
limits:
  - {id: twice, tools: [shop/send], per: user, max: 2, window: 1h}
"""


@contextlib.contextmanager
def stocked(deploy, **settings):
    with recording({"refund": {"type": "object"}, "send": {"type": "object"}}) as upstream:
        weir = deploy(servers={"shop": {"upstream": upstream.url}}, policy=POLICY, **settings).start()
        weir.machine = weir.add_client("--server=shop")
        weir.client = RawClient(f"{weir.url}/mcp/shop", new_token(weir), "legacy")
        assert weir.client.call("send")["content"] == []
        assert "approv" in text_of(weir.client.call("refund", amount=500))
        yield weir
        weir.stop()


def new_token(weir):
    return weir.machine_token(weir.machine, resource=f"{weir.issuer}/mcp/shop").json()["access_token"]


def assert_remembers_its_limit(client):
    assert client.call("send")["content"] == []
    assert "twice" in text_of(client.call("send"))
