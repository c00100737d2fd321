import asyncio
import re

import pytest

from mcpweir import InvalidTokenError, Verifier
from mcpweir_authz.clients.profile import EXCHANGE_GRANT
from mcpweir_authz.grants.token_exchange import ACCESS_TYPE, MAX_ACTORS
from tests.support.deployment import BILLING, SERVERS, WIKI, claims_of, error_of
from tests.support.proofs import ProofKey
from tests.support.raw_client import FORM, RawClient, text_of

BOTH = "billing:read billing:write"
POLICY = """
version: 1
rules:
  - {id: all, tools: [shop/*], effect: allow}
  - {id: confirm, tools: [shop/write], effect: ask}
  - {id: one-step, tools: [shop/read], when: 'actors.size() > 1', effect: deny}
"""


@pytest.fixture(scope="module")
def weir(deploy_for_module, upstream):
    weir = deploy_for_module(servers=SERVERS | {"shop": {"upstream": upstream.url}}, policy=POLICY).start()
    weir.agent = new_agent(weir)
    return weir


def new_agent(weir, *options):
    return weir.add_client("--server=billing", "--server=shop", "--server=wiki", "--group=finance", *options)


def fields(parent, actor=None, **more):
    given = {"grant_type": EXCHANGE_GRANT, "subject_token": parent, "subject_token_type": ACCESS_TYPE}
    return given | {"actor_token": actor, "actor_token_type": actor and ACCESS_TYPE} | more


def exchange(weir, parent, actor=None, by=None, **more):
    return weir.token(**fields(parent, actor, **more), **by or {"client_id": weir.client_id})


def child_of(*arguments, **named):
    answer = exchange(*arguments, **named)
    assert answer.status_code == 200, answer.text
    return answer.json()["access_token"]


def own_token(weir, agent, resource=BILLING, **more):
    return weir.machine_token(agent, resource=resource, **more).json()["access_token"]


def test_a_child_has_fewer_scopes_no_longer_life_and_names_its_actors(weir, clock):
    parent = weir.flow(scope=f"openid {BOTH}").tokens()["access_token"]
    clock.shift(100)
    answer = exchange(weir, parent, own_token(weir, weir.agent, scope=BOTH), scope="billing:read").json()
    assert (answer["issued_token_type"], answer["scope"], "refresh_token" in answer) == (
        ACCESS_TYPE,
        "billing:read",
        False,
    )
    second = new_agent(weir)
    above, below = claims_of(parent), claims_of(child_of(weir, answer["access_token"], by=second))
    assert below["act"] == {
        "sub": f"client:{second['client_id']}",
        "act": {"sub": f"client:{weir.agent['client_id']}"},
    }
    same = ("sub", "exp", "aud", "groups", "client_id", "grant_id")
    assert ([below[name] for name in same], below["scope"]) == (
        [above[name] for name in same],
        "billing:read",
    )


def test_nothing_can_be_gained(weir):
    narrow, wide = (weir.flow(scope=scope).tokens() for scope in ("openid billing:read", BOTH))
    parent, reader = narrow["access_token"], new_agent(weir, "--scope=billing:read")
    stranger, elsewhere = weir.register().json(), weir.add_client("--server=wiki")
    for answer, error in (
        (exchange(weir, parent, scope=BOTH), "invalid_scope"),
        (exchange(weir, wide["access_token"], by=reader, scope=BOTH), "invalid_scope"),
        (exchange(weir, wide["access_token"], own_token(weir, reader), scope=BOTH), "invalid_scope"),
        (exchange(weir, parent, resource=WIKI), "invalid_target"),
        (exchange(weir, parent, audience="wiki"), "invalid_target"),
        (exchange(weir, parent, by={"client_id": stranger["client_id"]}), "invalid_request"),
        (exchange(weir, parent, by=elsewhere), "invalid_request"),
        (exchange(weir, parent, by={"client_id": reader["client_id"]}), "invalid_client"),
        (exchange(weir, parent, wide["access_token"]), "invalid_request"),
        (exchange(weir, parent, own_token(weir, reader, WIKI)), "invalid_request"),
        (exchange(weir, narrow["id_token"]), "invalid_request"),
        (exchange(weir, narrow["refresh_token"]), "invalid_request"),
        (exchange(weir, parent, subject_token_type=None), "invalid_request"),
        (
            exchange(weir, parent, requested_token_type="urn:ietf:params:oauth:token-type:refresh_token"),
            "invalid_request",
        ),
    ):
        assert error_of(answer)[1] == error, answer.request.content


def test_the_chain_has_a_limit(weir):
    token = weir.flow().tokens()["access_token"]
    for _ in range(MAX_ACTORS):
        token = child_of(weir, token, own_token(weir, weir.agent), by=weir.agent)
    assert "exceeds the limit" in exchange(weir, token, by=weir.agent).text
    assert (weir.accepts(token), len(token) < 4096) == (True, True)  # which any proxy lets through


@pytest.mark.parametrize("ended", ["parent", "child", "grant", "agent", "client"])
def test_revoking_ends_every_descendant_and_no_ancestor(weir, ended):
    client_id, agent = weir.register().json()["client_id"], new_agent(weir)
    parent = weir.flow(client_id=client_id).tokens()["access_token"]
    child = child_of(weir, parent, by=agent)
    family = [parent, child, child_of(weir, child, by=weir.agent), child_of(weir, parent, by=weir.agent)]
    {
        "parent": lambda: weir.http.post("/revoke", data={"token": parent, "client_id": client_id}),
        "child": lambda: weir.http.post("/revoke", data={"token": child, **agent}),
        "grant": lambda: weir.command("revoke", "--grant", claims_of(parent)["grant_id"]),
        "agent": lambda: weir.command("client", "remove", agent["client_id"]),
        "client": lambda: weir.command("revoke", "--client", client_id),
    }[ended]()
    survives = ended in ("child", "agent")
    assert list(map(weir.accepts, family)) == [survives, False, False, survives]
    assert exchange(weir, family[2], by=weir.agent).status_code == 400

    async def verify():
        async with Verifier(issuer=weir.issuer, resource=BILLING) as verifier:
            await verifier.verify(family[2])

    with pytest.raises(InvalidTokenError, match="revoked"):
        asyncio.run(verify())


def test_an_exchange_never_frees_a_token_of_its_key(weir):
    key, theirs = ProofKey(), ProofKey()
    machine = {"grant_type": "client_credentials", "resource": BILLING, **weir.agent}
    parent, actor = (each.token(weir, **machine).json()["access_token"] for each in (key, theirs))
    assert (
        exchange(weir, parent, by=weir.agent).status_code
        == theirs.token(weir, **fields(parent), **weir.agent).status_code
        == 400
    )
    children = [
        key.token(weir, **fields(parent, each), **weir.agent).json()["access_token"] for each in (None, actor)
    ]
    assert [claims_of(each)["cnf"]["jkt"] for each in children] == [key.thumbprint, theirs.thumbprint]


def test_policies_read_the_chain_and_no_agent_approves_itself(weir):
    url = f"{weir.url}/mcp/shop"
    parent = weir.flow(resource=url).tokens()["access_token"]
    child = child_of(weir, parent, by=weir.agent)
    clients = [
        RawClient(url, token, capabilities=FORM)
        for token in (parent, child, child_of(weir, child, by=weir.agent))
    ]
    assert [each.tool_names() for each in clients] == [["read", "write"], ["read", "write"], ["write"]]
    answers = [each.call("write", lambda _: {"action": "accept"}) for each in clients[:2]]
    assert [each.get("isError") for each in answers] == [None, True]
    page = weir.browser.get(re.search(r"http://\S+", text_of(answers[1]))[0])
    assert f"Handed on to client:{weir.agent['client_id']}" in page.text
    weir.browser.submit(page, decision="approve")
    assert [clients[2].call("write").get("isError"), clients[1].call("write").get("isError")] == [True, None]
    assert weir.records("call")[-1]["actors"] == [f"client:{weir.agent['client_id']}"]
