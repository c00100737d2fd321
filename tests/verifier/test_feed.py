import asyncio
import shutil

import httpx2
import jwt
import pytest
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from mcpweir.demo.browser import Browser
from mcpweir.demo.processes import free_ports
from mcpweir_authz.endpoints import feed as feed_endpoint
from mcpweir_core.tokens import trust
from tests.support.assertions import ClientKey
from tests.support.deployment import WIKI, claims_of
from tests.support.servers import eventually, serving


class Relay:
    """Stands at the issuer's address, and passes the verifier's requests on through `alter`."""

    def __init__(self):
        self.paths = []
        self.alter = lambda answer: answer
        self.target = None

    async def __call__(self, scope, receive, send):
        self.paths.append(scope["path"])
        async with httpx2.AsyncClient(trust_env=False) as http:
            query = scope["query_string"].decode().replace("wait=5", "wait=0")
            answer = (await http.get(f"{self.target}{scope['path']}?{query}")).text
        await Response(self.alter(answer) if scope["path"] == "/revocations" else answer)(
            scope, receive, send
        )


@pytest.fixture
def relayed(deploy):
    relay, (port,) = Relay(), free_ports(1)
    weir = deploy(issuer=f"http://127.0.0.1:{port}").start()
    relay.target = weir.url
    with serving(relay, port, lifespan="off"):
        yield weir, relay


def mint(weir, machine):
    return weir.machine_token(machine).json()["access_token"]


@pytest.mark.parametrize("target", ["token", "grant", "user", "client", "server", "key"])
def test_each_kind_of_revocation_arrives(weir, protected, target):
    server, name = protected(weir.issuer), weir.add_user()
    token = weir.flow(weir.browser_of(name), resource=WIKI).tokens()["access_token"]
    assert server.status(token) == 200
    if target == "token":
        weir.http.post("/revoke", data={"token": token, "client_id": weir.client_id})
    elif target == "key":
        weir.command("keys", "revoke")
    else:
        names = {
            "grant": claims_of(token)["grant_id"],
            "user": name,
            "client": weir.client_id,
            "server": "wiki",
        }
        weir.command("revoke", f"--{target}", names[target])
    assert server.status(weir.flow(weir.browser_of(name), resource=WIKI).tokens()["access_token"]) == 200
    # Well before the long poll would have ended by itself.
    eventually(lambda: server.status(token) == 401, seconds=3)


def test_revocation_reaches_every_worker(deploy, new_database):
    weir = deploy(database=new_database()).start_process("--workers=2")
    machine = weir.add_client("--server=wiki")
    weir.http.headers["Connection"] = "close"  # so that requests spread over the workers

    def statuses(token):
        return {
            weir.http.get("/userinfo", headers={"Authorization": f"Bearer {token}"}).status_code
            for _ in range(20)
        }

    for _ in range(3):
        before = mint(weir, machine)
        assert statuses(before) == {403}  # valid, though without openid
        weir.command("revoke", "--client", machine["client_id"])
        assert statuses(mint(weir, machine)) == {403}
        eventually(lambda token=before: statuses(token) == {401})


def test_token_from_a_key_newer_than_the_verifier_knows_works_at_once(weir, protected):
    server, machine = protected(weir.issuer), weir.add_client("--server=wiki")
    first = mint(weir, machine)
    assert server.status(first) == 200
    for _ in range(3):
        weir.command("keys", "rotate")
        assert [server.status(token) for token in (mint(weir, machine), first)] == [200, 200]


def test_feed_names_nobody(weir):
    name = weir.add_user()
    claims = claims_of(weir.flow(weir.browser_of(name), resource=WIKI).tokens()["access_token"])
    before = claims_of(weir.http.get("/revocations?nonce=n").text)["cursor"]
    weir.command("revoke", "--user", name)
    answer = claims_of(weir.http.get(f"/revocations?nonce=n&cursor={before}").text)
    assert len(answer["revocations"]) == 1
    assert name not in str(answer)
    assert claims["sub"].removeprefix("user:") not in str(answer)


def test_late_verifier_reads_every_page_before_it_allows_anything(weir, protected, monkeypatch):
    monkeypatch.setattr(feed_endpoint, "PAGE_SIZE", 2)
    machine = weir.add_client("--server=wiki")
    tokens = [mint(weir, machine) for _ in range(7)]
    for token in tokens[1:]:
        weir.http.post("/revoke", data={"token": token, **machine})
    server = protected(weir.issuer)
    assert [server.status(token) for token in reversed(tokens)] == [401] * 6 + [200]


def test_no_request_causes_a_network_call_not_even_an_unknown_kid(relayed, protected):
    weir, relay = relayed
    token = mint(weir, weir.add_client("--server=wiki"))
    server = protected(weir.issuer)
    assert server.status(token) == 200
    relay.alter = lambda _: "down"
    for number in range(30):
        claims = claims_of(token) | ({"seq": 2**60} if number == 0 else {})
        forged = jwt.encode(claims, ClientKey().signing, "ES256", {"typ": "at+jwt", "kid": str(number)})
        assert [server.status(each) for each in (forged, token)] == [401, 200]
    assert [path for path in relay.paths if path != "/revocations"] == ["/jwks.json"]


@pytest.mark.parametrize("attack", ["replay", "forge"])
def test_stale_or_forged_answers_count_as_silence(relayed, protected, monkeypatch, attack):
    monkeypatch.setattr(trust, "CUT_OFF_SECONDS", 1)
    weir, relay = relayed
    server, token = protected(weir.issuer), mint(weir, weir.add_client("--server=wiki"))
    eventually(lambda: server.status(token) == 200)
    recorded = weir.http.get("/revocations", params={"nonce": "old", "cursor": claims_of(token)["seq"]}).text
    key = ClientKey().private
    relay.alter = lambda answer: (
        recorded
        if attack == "replay"
        else jwt.encode(
            claims_of(answer), jwt.Key.load(key, "ES256"), "ES256", jwt.get_unverified_header(answer)
        )
    )
    eventually(lambda: server.status(token) == 503)
    relay.alter = lambda answer: answer
    eventually(lambda: server.status(token) == 200)


def test_503_until_the_first_sync_and_once_cut_off(deploy, protected, monkeypatch):
    async def endless():
        yield "data: 1\n\n"
        await asyncio.Event().wait()

    weir = deploy().start()
    token = mint(weir, weir.add_client("--server=wiki"))
    weir.stop()
    route = Route("/stream", lambda _: StreamingResponse(endless(), media_type="text/event-stream"))
    server = protected(weir.issuer, routes=[route])
    assert (server.status(token), server.ask(token).headers["retry-after"]) == (503, "1")
    weir.start()
    eventually(lambda: server.status(token) == 200)

    with (
        Browser() as other,
        other.stream(
            "GET", server.base_url.join("/stream"), headers={"Authorization": f"Bearer {token}"}
        ) as stream,
    ):
        weir.stop()
        assert server.status(token) == 200
        monkeypatch.setattr(trust, "CUT_OFF_SECONDS", 0.2)
        assert stream.read() == b"data: 1\n\n"
    assert server.status(token) == 503


def test_verifier_forgets_nothing_when_the_database_is_rolled_back(deploy, protected, tmp_path):
    weir = deploy()
    machine, state = weir.add_client("--server=wiki"), weir.config_path.with_name(".mcpweir")
    shutil.copytree(state, tmp_path / "backup")
    server, token = protected(weir.start().issuer), mint(weir, machine)
    weir.command("revoke", "--client", machine["client_id"])
    eventually(lambda: server.status(token) == 401)
    weir.stop()
    shutil.rmtree(state)
    shutil.copytree(tmp_path / "backup", state)
    fresh = mint(weir.start(), machine)
    assert [server.status(each) for each in (token, fresh)] == [401, 200]
    weir.command("revoke", "--client", machine["client_id"])
    eventually(lambda: server.status(fresh) == 401)
