import asyncio
import json
import re
import time

import httpx2
import pytest
from mcp import Client
from mcp.client.auth.extensions.identity_assertion import IdentityAssertionOAuthProvider
from mcp.client.streamable_http import streamable_http_client

from mcpweir import OperatorError
from mcpweir.config import Config
from mcpweir.demo.client import MemoryStorage
from mcpweir.demo.shop import build_shop
from mcpweir_authz.clients.profile import ASSERTION_GRANT, EXCHANGE_GRANT
from mcpweir_authz.grants.token_exchange import ACCESS_TYPE
from mcpweir_core.durations import DAY
from tests.support.assertions import ClientKey
from tests.support.deployment import BILLING, SERVERS, WIKI, claims_of, error_of
from tests.support.provider import GROUPS
from tests.support.servers import serving

FORGER = ClientKey("RS256")
GITHUB = "https://token.actions.githubusercontent.com"
JOB = {"sub": "repo:example/shop:ref:refs/heads/main", "repository_id": "42"}


@pytest.fixture(scope="module")
def shop():
    with serving(build_shop().streamable_http_app()) as port:
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.fixture(scope="module")
def weir(deploy_for_module, new_database, provider, shop):
    weir = deploy_for_module(
        database=new_database(), servers=SERVERS | {"shop": {"upstream": shop, "groups": ["staff"]}}
    )
    job = {
        "claims": {"sub": "repo:example/*:ref:refs/heads/main", "repository_id": 42},
        "groups": ["finance"],
    }
    pod = {
        "claims": {"kubernetes.io.namespace": "shop"},
        "jwks": json.dumps(provider.key.jwks),
        "audience": "mcp",
    }
    weir.configure(
        sign_in={"providers": {"corp": provider.for_sign_in(weir, assertion_groups=GROUPS)}},
        workloads={
            "deploy": {"issuer": provider.issuer, "servers": ["billing"], "scopes": ["billing:read"], **job},
            "pod": {"issuer": "https://cluster.example", "servers": ["wiki"], **pod},
        },
    )
    weir.app = weir.start().add_client(
        "--server=billing", "--server=shop", "--server=wiki", "--identity-assertions"
    )
    yield weir
    weir.stop()


def assertion(weir, provider, **changes):
    usual = {
        "typ": "oauth-id-jag+jwt",
        "sub": "u1",
        "aud": weir.issuer,
        "resource": BILLING,
        "groups": ["accounting"],
    }
    return provider.sign(**usual | {"client_id": weir.app["client_id"]} | changes)


def present(weir, text, **fields):
    return weir.token(grant_type=ASSERTION_GRANT, assertion=text, **fields)


@pytest.mark.parametrize(("claims", "expected"), [({}, 0), ({"auth_time": 1_700_000_000}, 1_700_000_000)])
def test_a_fresh_assertion_is_not_taken_for_a_fresh_sign_in(weir, provider, claims, expected):
    token = present(weir, assertion(weir, provider, **claims), **weir.app).json()["access_token"]
    assert claims_of(token)["auth_time"] == expected


def test_the_official_sdks_identity_assertion_client(weir, provider):
    url = f"{weir.url}/mcp/shop"

    async def from_provider(audience, resource):
        return assertion(weir, provider, aud=audience, resource=resource)

    async def call():
        auth = IdentityAssertionOAuthProvider(
            url, MemoryStorage(), issuer=weir.issuer, assertion_provider=from_provider, **weir.app
        )
        async with (
            httpx2.AsyncClient(auth=auth, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            return await client.call_tool("create_cart", {})

    assert not asyncio.run(call()).is_error
    assert weir.records("call")[-1]["name"] == "corp/u1"


def test_it_is_the_same_user_as_in_the_browser_and_can_be_revoked(weir, provider):
    subject = provider.add_person("engineering")
    browser = provider.sign_in(weir, subject)
    signed_in = claims_of(weir.flow(browser).tokens()["access_token"])
    text = assertion(weir, provider, sub=subject, scope="billing:write")
    tokens = present(weir, text, **weir.app).json()
    said = claims_of(tokens["access_token"])
    assert (said["sub"], said["scope"], "refresh_token" in tokens) == (
        signed_in["sub"],
        "billing:write",
        False,
    )
    assert claims_of(weir.flow(browser).tokens()["access_token"])["groups"] == ["staff"]
    weir.command("revoke", "--grant", said["grant_id"])
    assert (weir.accepts(tokens["access_token"]), error_of(present(weir, text, **weir.app))) == (
        False,
        (400, "invalid_grant"),
    )


def test_assertions_kept_in_stock_end_with_a_revocation(weir, provider, clock):
    assert present(weir, assertion(weir, provider, sub="leaver"), **weir.app).status_code == 200
    kept = assertion(weir, provider, sub="leaver")
    weir.command("revoke", "--user", "corp/leaver")
    clock.shift(2)
    assert [
        present(weir, each, **weir.app).status_code
        for each in (kept, assertion(weir, provider, sub="leaver"))
    ] == [400, 200]


def test_an_identity_assertion_gives_only_what_it_says(weir, provider):
    def outcome(fields=None, **changes):
        answer = present(weir, assertion(weir, provider, **changes), **fields or weir.app).json()
        return answer.get("error") or answer["scope"]

    for change in (
        *(
            {"key": FORGER},
            {"cnf": {"jkt": "k"}},
            {"iss": "https://cluster.example"},
            {"typ": "JWT"},
            {"client_id": "other"},
            {"groups": []},
        ),
        *(
            {"aud": BILLING},
            {"aud": [weir.issuer, BILLING]},
            {"exp": 1},
            {"exp": int(time.time()) + DAY},
            {"sub": "\0"},
        ),
        *({name: None} for name in ("jti", "resource", "sub", "iat")),
        {"resource": WIKI},  # which names no group
    ):
        assert outcome(**change) == "invalid_grant", change
    assert outcome(weir.app | {"resource": WIKI}) == outcome(resource=5) == "invalid_target"
    assert outcome(weir.app | {"scope": "billing:write"}, scope="billing:read") == "invalid_scope"
    assert outcome(weir.app | {"scope": "billing:write"}) == "invalid_scope"
    assert outcome(scope="billing:read billing:write", groups=["engineering"]) == outcome() == "billing:read"
    machine, public = (
        weir.add_client("--server=billing"),
        weir.register(grant_types=[ASSERTION_GRANT]).json()["client_id"],
    )
    assert outcome(machine, client_id=machine["client_id"]) == "unauthorized_client"
    assert outcome({"client_id": public}, client_id=public) == "invalid_client"


def test_a_workload_needs_no_secret_and_lives_no_longer_than_its_jwt(weir, provider):
    text = provider.sign(aud=weir.issuer, exp=(expiry := int(time.time()) + 100), **JOB)
    token, again = (present(weir, text).json()["access_token"] for _ in range(2))
    said = claims_of(token)
    assert [said[name] for name in ("sub", "aud", "scope", "exp")] == [
        "client:workload/deploy",
        BILLING,
        "billing:read",
        expiry,
    ]
    assert weir.records("token.issued")[-1]["workload"] == JOB["sub"]
    subject = {"subject_token": again, "subject_token_type": ACCESS_TYPE, "client_id": "workload/deploy"}
    again = weir.token(grant_type=EXCHANGE_GRANT, **subject).json()["access_token"]
    assert error_of(weir.machine_token({"client_id": "workload/deploy"}))[1] == "unauthorized_client"
    weir.command("revoke", "--client", "workload/deploy")
    assert (weir.accepts(token), weir.accepts(again)) == (False, False)


def test_a_clusters_keys_can_be_given_in_the_config(weir, provider):
    claims = {
        "iss": "https://cluster.example",
        "sub": "system:serviceaccount:shop:a",
        "kubernetes.io": {"namespace": "shop"},
    }
    assert (
        claims_of(present(weir, provider.sign(aud=["mcp"], **claims)).json()["access_token"])["aud"] == WIKI
    )


def test_other_workloads_get_nothing(weir, provider):
    for change in (
        *(
            {"sub": "repo:example/shop:ref:refs/heads/fork"},
            {"repository_id": "43"},
            {"repository_id": None},
            {"key": FORGER},
        ),
        *(
            {"aud": "https://other.example"},
            {"aud": None},
            {"exp": 1},
            {"exp": None},
            {"exp": int(time.time()) + 2 * DAY},
        ),
    ):
        assert error_of(present(weir, provider.sign(**{"aud": weir.issuer} | JOB | change))) == (
            400,
            "invalid_grant",
        ), change
    good = provider.sign(aud=weir.issuer, **JOB)
    assert error_of(present(weir, good, resource=WIKI)) == (400, "invalid_target")
    assert error_of(present(weir, good, scope="billing:write")) == (400, "invalid_scope")
    assert error_of(present(weir, good, client_id="x", client_secret="y")) == (401, "invalid_client")
    assert [error_of(present(weir, text))[1] for text in ("a.b.c", None)] == [
        "invalid_grant",
        "invalid_request",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"claims": {"sub": "*"}}, "would admit every workload"),
        ({"claims": {"aud": "us", "sub": ["a", "**"]}}, "would admit every workload"),
        ({"issuer": GITHUB, "claims": {"ref": "refs/heads/main"}}, "strangers' projects"),
        ({"issuer": GITHUB, "claims": {"sub": "repo:example*/shop:*"}}, "strangers' projects"),
        ({"servers": ["biling"]}, "Did you mean 'billing'?"),
        ({"scopes": ["wiki:read"]}, "'wiki:read' is not known"),
        ({"jwks": "{}"}, "list of 'keys'"),
    ],
)
def test_config_mistakes(deploy, settings, message):
    weir = deploy(
        workloads={"a": {"issuer": "https://ci.example", "claims": JOB, "servers": ["wiki"]} | settings}
    )
    with pytest.raises(OperatorError, match=rf"mcpweir.yaml:\d+.*{re.escape(message)}"):
        Config.load(weir.config_path)
