import asyncio
import time

import jwt
import pytest
from starlette.responses import JSONResponse

from mcpweir import InvalidTokenError, Verifier, protect
from mcpweir.demo.browser import Browser
from mcpweir.demo.processes import free_ports
from tests.support.deployment import BILLING, CALLBACK, SERVERS, claims_of, error_of
from tests.support.proofs import ProofKey
from tests.support.raw_client import RawClient
from tests.support.servers import serving

KEY, OTHER = ProofKey(), ProofKey()


@pytest.fixture(scope="module")
def weir(deploy_for_module, upstream):
    (port,) = free_ports(1)
    own = f"http://127.0.0.1:{port}/mcp"
    servers = SERVERS | {
        "shop": {"upstream": upstream.url, "mint_token": True},
        "strict": {"upstream": upstream.url, "require_dpop": True},
        "own": {"resource": own},
    }
    weir = deploy_for_module(servers=servers).start()
    weir.machine = weir.add_client("--server=shop", "--server=strict", "--server=own")
    weir.urls = {"gateway": f"{weir.url}/mcp/shop", "verifier": own}
    with serving(protect(JSONResponse({}), issuer=weir.issuer, resource=own), port, lifespan="off"):
        yield weir


def bound(weir, url, key=KEY):
    answer = key.token(weir, grant_type="client_credentials", resource=url, **weir.machine).json()
    assert (answer["token_type"], claims_of(answer["access_token"])["cnf"]) == (
        "DPoP",
        {"jkt": key.thumbprint},
    )
    return answer["access_token"]


def call(url, headers):
    client = RawClient(url, "")
    return client.post(client.body("tools/call", name="read"), headers)


def redeem(weir, flow, key):
    fields = {"code": flow.code, "code_verifier": flow.verifier, "redirect_uri": CALLBACK}
    return key.token(weir, grant_type="authorization_code", client_id=weir.client_id, **fields)


def refresh(weir, tokens, key):
    return key.token(
        weir, grant_type="refresh_token", client_id=weir.client_id, refresh_token=tokens["refresh_token"]
    )


@pytest.mark.parametrize("door", ["gateway", "verifier"])
@pytest.mark.parametrize("algorithm", ["ES256", "RS256", "EdDSA"])
def test_a_proof_works_once(weir, door, algorithm):
    url, key = weir.urls[door], ProofKey(algorithm)
    headers = key.headers(url, bound(weir, url, key))
    assert [call(url, headers).status_code for _ in range(2)] == [200, 401]


@pytest.mark.parametrize("door", ["gateway", "verifier"])
def test_a_stolen_token_is_useless(weir, upstream, door):
    url = weir.urls[door]
    token, now = bound(weir, url), int(time.time())
    private = jwt.get_algorithm_by_name("ES256").to_jwk(KEY.private, as_dict=True)
    unsigned = jwt.encode(claims_of(KEY.proof(url, token)), None, "none", {"typ": "dpop+jwt", "jwk": KEY.jwk})
    changes = [
        *(
            {"htm": "GET"},
            {"htu": f"{url}2"},
            {"htu": 5},
            {"htu": None},
            {"jti": None},
            {"ath": None},
            {"ath": "x"},
        ),
        *({"iat": now - 90}, {"iat": now + 90}, {"iat": str(now)}, {"iat": 10**400}, {"iat": None}),
        *(
            {"header": header}
            for header in (
                {"typ": "JWT"},
                {"jwk": OTHER.jwk},
                {"jwk": private},
                {"jwk": []},
                {"jwk": {"kty": []}},
            )
        ),
    ]
    attempts = [
        {"Authorization": f"Bearer {token}"},
        {"Authorization": f"Bearer {token}", "DPoP": KEY.proof(url, token)},
        {"Authorization": f"DPoP {token}"},
        {"Authorization": f"DPoP {token}", "DPoP": unsigned},
        {"Authorization": f"DPoP {token}", "DPoP": f"{KEY.proof(url, token)}, {KEY.proof(url, token)}"},
        OTHER.headers(url, token),
        *(KEY.headers(url, token, **change) for change in changes),
    ]
    upstream.reset()
    for headers in attempts:
        answer = call(url, headers)
        assert (answer.status_code, answer.headers["www-authenticate"][:5]) == (401, "DPoP "), headers
    assert upstream.received == []
    assert call(url, KEY.headers(url, token, htu=f"{url.replace('http', 'HTTP')}?a=b#c")).status_code == 200


def test_the_upstreams_token_is_not_bound_to_a_key_that_the_gateway_lacks(weir, upstream):
    url = weir.urls["gateway"]
    call(url, KEY.headers(url, bound(weir, url)))
    headers = upstream.received[-1]["headers"]
    assert ("cnf" in claims_of(headers["authorization"].split()[1]), "dpop" in headers) == (False, False)


def test_a_server_or_a_client_can_require_it(weir):
    url = f"{weir.url}/mcp/strict"
    assert weir.http.get("/.well-known/oauth-protected-resource/mcp/strict").json()[
        "dpop_bound_access_tokens_required"
    ]
    assert error_of(weir.machine_token(weir.machine, resource=url)) == (400, "invalid_dpop_proof")
    assert call(url, KEY.headers(url, bound(weir, url))).status_code == 200
    assert error_of(weir.machine_token(weir.add_client("--server=wiki", "--require-dpop"))) == (
        400,
        "invalid_dpop_proof",
    )
    registered = weir.register(dpop_bound_access_tokens=True).json()["client_id"]
    assert error_of(weir.flow(client_id=registered).redeem()) == (400, "invalid_dpop_proof")


def test_the_verifier_can_require_it_and_never_takes_a_bound_token_alone(weir):
    url = weir.urls["verifier"]
    token, plain = bound(weir, url), weir.machine_token(weir.machine, resource=url).json()["access_token"]

    proof = KEY.proof(url, token)

    async def check():
        async with (
            Verifier(issuer=weir.issuer, resource=url, require_dpop=True) as strict,
            Verifier(issuer=weir.issuer, resource=url) as usual,
        ):
            assert (await strict.verify(token, proof=proof)).kind == "machine"
            assert (await usual.verify(plain)).kind == "machine"
            for verifier, text, given in (
                (strict, token, proof),
                (strict, plain, None),
                (usual, token, None),
            ):
                with pytest.raises(InvalidTokenError):
                    await verifier.verify(text, proof=given)

    asyncio.run(check())
    with serving(
        protect(JSONResponse({}), issuer=weir.issuer, resource=url, require_dpop=True), lifespan="off"
    ) as port:
        assert (
            Browser()
            .get(f"http://127.0.0.1:{port}/mcp", headers={"Authorization": f"Bearer {plain}"})
            .status_code
            == 401
        )


def test_the_token_endpoint_takes_a_proof_once(weir):
    fields = {"grant_type": "client_credentials", "resource": weir.urls["gateway"], **weir.machine}
    proof = KEY.proof(f"{weir.url}/token")
    answers = [
        weir.http.post("/token", data=fields, headers={"DPoP": each})
        for each in (proof, proof, KEY.proof(BILLING), "x")
    ]
    assert list(map(error_of, answers)) == [(200, None), *[(400, "invalid_dpop_proof")] * 3]


def test_a_public_clients_code_and_refresh_token_need_the_key(weir):
    flow = weir.flow(dpop_jkt=KEY.thumbprint, scope="openid")
    assert [error_of(flow.redeem()), error_of(redeem(weir, flow, OTHER))] == [(400, "invalid_grant")] * 2
    tokens = redeem(weir, flow, KEY).json()
    assert [error_of(weir.refresh(tokens["refresh_token"])), error_of(refresh(weir, tokens, OTHER))] == [
        (400, "invalid_grant")
    ] * 2
    token, url = refresh(weir, tokens, KEY).json()["access_token"], f"{weir.url}/userinfo"
    assert (weir.http.post(url, headers=KEY.headers(url, token)).status_code, weir.accepts(token)) == (
        200,
        False,
    )


def test_a_thief_who_binds_a_bearer_grant_is_noticed(weir):
    tokens = weir.flow().tokens()
    stolen = refresh(weir, tokens, OTHER).json()
    assert error_of(weir.refresh(tokens["refresh_token"])) == (400, "invalid_grant")
    assert error_of(refresh(weir, stolen, OTHER)) == (400, "invalid_grant")


def test_a_proof_is_spent_once_whichever_worker_serves_it(deploy, upstream):
    weir = deploy(servers={"shop": {"upstream": upstream.url}}).start_process("--workers=2")
    weir.machine, url = weir.add_client("--server=shop"), f"{weir.url}/mcp/shop"
    token = bound(weir, url)
    greeting = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting}
    for _ in range(12):  # an older client has a home, so about half of these are relayed
        headers = KEY.headers(url, token)
        assert [Browser().post(url, json=body, headers=headers).status_code for _ in range(2)] == [200, 401]
