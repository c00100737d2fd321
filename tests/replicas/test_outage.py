"""A replica whose database is down, or hangs."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from mcpweir.config import Config
from mcpweir.demo.processes import wait_for_port
from mcpweir_core.storage.postgresql import is_down
from tests.support.deployment import SERVERS
from tests.support.postgresql import create_database, sql
from tests.support.raw_client import RawClient
from tests.support.recording import recording
from tests.support.relay import relay_to
from tests.support.replicas import Replica
from tests.support.servers import eventually


@pytest.fixture(scope="module")
def upstream():
    with recording({"echo": {"type": "object"}}) as upstream:
        yield upstream


@pytest.fixture(scope="module")
def weir(tmp_path_factory, cluster, upstream):
    """It starts while the database is down."""
    url = httpx2.URL(create_database(cluster))
    with relay_to(url.port) as relay:
        servers = SERVERS | {"shop": {"upstream": upstream.url}}
        weir = Replica(
            tmp_path_factory.mktemp("weir"), database=str(url.copy_with(port=relay.port)), servers=servers
        )
        weir.relay, weir.direct_url = relay, str(url)
        weir.launch()
        try:
            wait_for_port(weir.port, weir.process, weir.log_path)
            weir.at_first = [status(weir, path) for path in ("/healthz", "/readyz", "/token", "/mcp/shop")]
            relay.open()
            eventually(lambda: is_ready(weir), 30)
            yield weir
        finally:
            weir.stop()


def status(weir, path):
    return weir.http.get(path, headers={"Connection": "close"}).status_code


def is_ready(weir):
    with contextlib.suppress(httpx2.TransportError):
        return status(weir, "/readyz") == 200


def test_replica_waits_for_its_database(weir):
    assert weir.at_first == [200, 503, 503, 503]
    assert "Answering 503 until PostgreSQL at 127.0.0.1 accepts connections" in weir.log_path.read_text()


def test_missing_database_is_not_waited_for(deploy, cluster):
    assert not is_down(Config.load(deploy(database=f"{cluster}/misspelt").config_path).database_url)


@pytest.mark.parametrize("failure", ["close", "freeze"])
def test_nothing_is_allowed_until_the_database_is_back(weir, upstream, failure):
    client = RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop"))
    machine, flow, tokens = weir.add_client("--server=wiki"), weir.flow(), weir.flow().tokens()
    requests = [
        flow.start,
        lambda: weir.refresh(tokens["refresh_token"]),
        lambda: weir.machine_token(machine),
        lambda: weir.http.get("/readyz"),
    ]
    call = client.body("tools/call", name="echo", arguments={})
    assert client.post(call).status_code == 200

    getattr(weir.relay, failure)()
    with ThreadPoolExecutor(12) as pool:
        caught = pool.map(lambda send: send().status_code, [*requests, weir.register] * 2)
        eventually(lambda: client.post(call).status_code == 503)
        assert set(caught) == {503}
    upstream.reset()
    assert [send().status_code for send in (*requests, lambda: client.post(call))] == [503] * 5
    assert (status(weir, "/healthz"), upstream.calls) == (200, [])

    weir.relay.open()
    eventually(lambda: is_ready(weir))
    assert [send().status_code for send in (*requests, lambda: client.post(call))] == [200] * 5


@pytest.mark.parametrize("has_moved_on", [False, True])
def test_database_that_comes_back_without_its_last_commits_ends_all_tokens(weir, has_moved_on):
    """Another replica may change it before this one has looked, which takes its sequence past the gap."""
    url, revoked = weir.direct_url, weir.flow(weir.browser_of(weir.user)).tokens()
    ((sequence,),) = sql(url, "SELECT sequence FROM head")
    weir.http.post("/revoke", data={"token": revoked["access_token"], "client_id": weir.client_id})
    assert not weir.accepts(revoked["access_token"])
    weir.relay.close()
    time.sleep(0.5)  # as long as the quickest failover
    now_at = "sequence + 1" if has_moved_on else sequence
    sql(url, f"DELETE FROM revocations WHERE sequence > {sequence}; UPDATE head SET sequence = {now_at}")
    weir.relay.open()
    eventually(lambda: is_ready(weir))
    assert not weir.accepts(revoked["access_token"])
    assert weir.refresh(revoked["refresh_token"]).status_code == 400
    assert weir.accepts(weir.flow(weir.browser_of(weir.user)).tokens()["access_token"])
