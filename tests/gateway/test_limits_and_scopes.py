from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.conftest import only
from tests.support.raw_client import RawClient, text_of

POLICY = """
version: 1
rules:
  - {id: all, tools: ["*/*"], prompts: ["*/*"], effect: allow}
  - {id: write, tools: ["*/wipe"], prompts: ["*/*"], effect: require, scopes: [write]}
  - {id: force, tools: ["*/wipe"], when: has(args.force), effect: require, scopes: [admin]}
  - {id: large, tools: ["*/refund"], when: args.amount > 50, effect: ask}
limits:
  - {id: budget, tools: ["*/refund"], sum: args.amount, max: 100, window: 1m}
  - {id: rate, tools: ["*/echo"], max: 10, window: 1h, per: everyone}
"""


@pytest.fixture(scope="module")
def weir(deploy_for_module, recorders):
    scopes = {"scopes": ["read", "write", "admin"], "default_scopes": ["read"]}
    weir = deploy_for_module(
        servers={"modern": {"upstream": recorders["modern"].url, **scopes}}, policy=POLICY
    )
    weir.staff_token = weir.gateway_token
    return weir.start()


@only(server="modern")
def test_missing_scopes_are_all_named_in_one_challenge(weir, client, connect, upstream):
    assert "wipe" in client.tool_names()
    upstream.reset()
    response = client.post(client.body("tools/call", name="wipe", arguments={"force": True}))
    challenge = response.headers["www-authenticate"]
    completion = client.post(client.body("completion/complete", ref={"type": "ref/prompt", "name": "plan"}))
    assert (response.status_code, completion.status_code, upstream.received) == (403, 403, [])
    assert ('error="insufficient_scope"' in challenge, 'scope="admin read write"' in challenge) == (
        True,
        True,
    )
    assert (
        connect(token=weir.gateway_token("modern", scope="admin write")).call("wipe", force=True)["content"]
        == []
    )


@only(server="modern")
def test_budget_slides_and_cannot_be_refilled(client, connect, upstream, clock):
    assert [client.call("refund", amount=amount).get("isError") for amount in (-5, 40, 0.1, 0.2)] == [
        True,
        None,
        None,
        None,
    ]
    clock.shift(40)
    assert client.call("refund", amount=49.7).get("isError") is None
    assert "Try again in 2" in text_of(client.call("refund", amount=10.01))
    assert "rule 'budget'" in text_of(client.call("refund", amount=60))  # nobody is asked in vain
    assert "refund" in client.tool_names()
    assert connect().call("refund", amount=50).get("isError") is None
    clock.shift(22)
    assert [client.call("refund", amount=amount).get("isError") for amount in (50, 0.31, 0.3)] == [
        None,
        True,
        None,
    ]


def test_limits_hold_under_concurrency_across_workers(deploy, new_database, recorders):
    (upstream := recorders["modern"]).reset()
    weir = deploy(servers={"shop": {"upstream": upstream.url}}, policy=POLICY, database=new_database())
    weir.start_process("--workers=2")
    tokens = [weir.gateway_token("shop") for _ in range(2)]

    def call(number):
        RawClient(f"{weir.url}/mcp/shop", tokens[0]).call("refund", amount=7)
        RawClient(f"{weir.url}/mcp/shop", tokens[number % 2]).call("echo")

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, range(32)))
    assert sorted(call["name"] for call in upstream.calls) == ["echo"] * 10 + ["refund"] * 14
    weir.stop()
