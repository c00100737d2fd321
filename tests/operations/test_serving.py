"""The real `mcpweir serve`, with its workers, signals and standard streams."""

import json
import os
import secrets
import signal
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from mcpweir import serving
from mcpweir.config import Config
from mcpweir.demo.processes import free_ports, python_module, wait_for_port
from mcpweir_core.errors import OperatorError
from tests.support.raw_client import RawClient, messages_of, text_of
from tests.support.recording import Events, recording
from tests.support.servers import eventually

POLICY = """
version: 1
rules:
  - {id: all, tools: ["*/*"], effect: allow}
  - {id: no-wipe, tools: ["*/wipe"], effect: deny}
"""
TOOLS = {"echo": {"type": "object"}, "wipe": {"type": "object"}}
FILES = {"certificate": "cert.pem", "key": "key.pem"}
PROGRESS = {"progressToken": 1, "progress": 1}
PID_SERVER = """
import os, socket
from tests.support.tiny_server import Tiny
tiny = Tiny()
tiny.tool(name="pid")(lambda: str(os.getpid()))

@tiny.tool()
def sockets():
    found = set()
    for number in range(256):
        try:
            with socket.socket(fileno=os.dup(number)):
                found.add(os.fstat(number).st_ino)
        except OSError:
            pass
    return len(found - {os.fstat(number).st_ino for number in range(3)})

tiny.serve_stdio()
"""


def samples_in(response):
    families = text_string_to_metric_families(response.raise_for_status().text)
    return {
        (each.name.removeprefix("mcpweir_"), *(each.labels[name] for name in sorted(each.labels))): each.value
        for family in families
        for each in family.samples
    }


@pytest.fixture(scope="module")
def upstream():
    with recording(TOOLS) as upstream:
        yield upstream


@pytest.fixture(scope="module")
def weir(deploy_for_module, upstream, request):
    """Two workers. The last test that uses it stops it."""
    metrics_port, unused_port = free_ports(2)
    program = f"import sys; sys.path.insert(0, {str(request.config.rootpath)!r}){PID_SERVER}"
    weir = deploy_for_module(
        policy=POLICY,
        servers={
            "shop": {"upstream": upstream.url},
            "down": {"upstream": f"http://127.0.0.1:{unused_port}/mcp"},
            "local": {"command": [python_module()[0], "-c", program], "sandbox": False},
        },
        metrics={"listen": f"127.0.0.1:{metrics_port}"},
        logging={"format": "json", "audit_to_stdout": True},
        shutdown={"delay": "1s"},
    )
    weir.scrape = lambda: samples_in(httpx2.get(f"http://127.0.0.1:{metrics_port}/metrics"))
    weir.stdout_path = weir.log_path.with_name("stdout")
    with weir.stdout_path.open("wb") as stdout, weir.log_path.open("wb") as stderr:
        command = python_module("mcpweir", "serve", "-c", str(weir.config_path), "--workers=2")
        weir.process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
    try:
        wait_for_port(weir.port, weir.process, weir.log_path)
        assert weir.http.get("/readyz", timeout=60).status_code == 200
        eventually(lambda: len(weir.records("worker.started")) == 2, 60)
        yield weir
    finally:
        weir.process.terminate()
        weir.process.wait()


def client_of(weir, server, token=None, era="modern"):
    return RawClient(f"{weir.url}/mcp/{server}", token or weir.gateway_token(server), era)


def test_metrics_sum_over_workers_and_hold_nothing_of_a_callers(weir):
    token, mark = weir.gateway_token("shop"), secrets.token_hex()
    for _ in range(10):  # each on a connection of its own, to either worker
        client_of(weir, "shop", token).call("echo", text=mark)
    for name in ("wipe", mark):
        client_of(weir, "shop", token).call(name)
    client_of(weir, "shop", mark).post(client_of(weir, "shop", token).body("tools/list"))
    client_of(weir, "down").call("echo")
    weir.browser.get(f"{weir.url}/{mark}")
    weir.command("revoke", "--server=down")
    expected = {
        ("workers",): 2,
        ("database_up",): 1,
        ("audit_log_up",): 1,
        ("revocations_total",): 1,
        ("decisions_total", "allow", "shop"): 10,
        ("decisions_total", "deny", "shop"): 2,
        ("decisions_total", "ask", "shop"): 0,
        ("tokens_issued_total", "shop"): 1,
        ("upstream_failures_total", "down"): 1,
        ("refusals_total", "access_token"): 1,
        ("sign_ins_total", "succeeded"): 1,
        ("requests_total", "/mcp/shop", "401"): 1,
        ("request_duration_seconds_count", "/mcp/shop"): 13,
    }
    eventually(lambda: weir.scrape()["revocations_total",])
    found = weir.scrape()
    assert {key: found[key] for key in expected} == expected
    assert mark not in str(found)
    assert weir.http.get("/metrics").status_code == 404


def test_relayed_call_is_counted_once_and_keeps_its_trace(weir):
    token, trace = weir.gateway_token("local"), secrets.token_hex(16)
    for _ in range(12):
        client = client_of(weir, "local", token)
        client.post(
            client.body("tools/call", name="pid", arguments={}), {"traceparent": f"00-{trace}-{'1' * 16}-01"}
        )
    eventually(lambda: weir.scrape()["requests_total", "/mcp/local", "200"] == 12)
    assert [record.get("trace") for record in weir.records("call") if record["server"] == "local"] == [
        trace
    ] * 12


def test_stdio_server_inherits_no_socket_of_a_workers(weir):
    assert text_of(client_of(weir, "local").call("sockets")) == "0"


def test_shutdown_lets_a_call_finish_and_leaves_nothing_behind(weir, upstream):
    child = int(text_of(client_of(weir, "local").call("pid")))
    release, token = threading.Event(), weir.gateway_token("shop")
    listener = client_of(weir, "shop", token, "legacy")
    upstream.reset()
    upstream.answer = Events(release, {"result": {"resultType": "complete", "content": []}})
    with ThreadPoolExecutor() as threads, listener.verb("GET") as standing:
        call = threads.submit(client_of(weir, "shop", token).call, "echo")
        eventually(lambda: any(each.get("name") == "echo" for each in upstream.calls))
        weir.process.send_signal(signal.SIGTERM)
        eventually(lambda: httpx2.get(f"{weir.url}/readyz").status_code == 503)
        assert httpx2.get(f"{weir.url}/jwks.json").status_code == 200
        list(messages_of(standing))
        eventually(lambda: is_refused(weir.port))
        assert weir.process.poll() is None
        release.set()
        assert call.result()["content"] == []
    assert weir.process.wait(10) == 0
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
    assert weir.command("log", "verify", "--format", "json")["skipped"] == []

    logged = [json.loads(line) for line in weir.log_path.read_text().splitlines()]
    assert any(each["level"] == "info" and each["message"].startswith("Listening") for each in logged)
    assert token not in str(logged)
    copied = [json.loads(line)["mac"] for line in weir.stdout_path.read_text().splitlines()]
    assert sorted(copied) == sorted(record["mac"] for record in weir.records(""))


def is_refused(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_tls_with_a_renewed_certificate_and_a_call_that_outlasts_the_shutdown(deploy, authority, upstream):
    weir = deploy(policy=POLICY, servers={"shop": {"upstream": upstream.url}})
    weir.url = weir.issuer = weir.http.base_url = weir.url.replace("http:", "https:")
    weir.configure(issuer=weir.issuer, listen=None, shutdown={"timeout": "0s"}, tls=FILES)
    certificate, key = (weir.config_path.with_name(name) for name in FILES.values())
    weir.http = httpx2.Client(base_url=weir.url, verify=ssl.create_default_context(), timeout=30)

    def served():
        return ssl.get_server_certificate(("127.0.0.1", weir.port))

    first, second = authority.issue_cert("127.0.0.1"), authority.issue_cert("127.0.0.1")
    first.cert_chain_pems[0].write_to_path(certificate)
    first.private_key_pem.write_to_path(key)
    weir.start_process()
    second.cert_chain_pems[0].write_to_path(certificate)
    assert served() == first.cert_chain_pems[0].bytes().decode()
    second.private_key_pem.write_to_path(key)
    assert served() == second.cert_chain_pems[0].bytes().decode()
    assert "is not the key of" in weir.log_path.read_text()

    upstream.answer = Events({"method": "notifications/progress", "params": PROGRESS}, threading.Event())
    client = client_of(weir, "shop")
    options = client.options(client.body("tools/call", name="echo", _meta={"progressToken": 1}))
    with weir.http.stream("POST", client.url, **options) as response:
        weir.process.terminate()
        assert "cut off" in list(messages_of(response))[-1]["error"]["message"]
    weir.http.close()
    assert weir.process.wait(10) == 0


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"tls": FILES}, "tls: needs an https `issuer`"),
        ({"tls": FILES, "issuer": "https://a.example", "listen": None}, "tls: needs `listen`"),
        ({"tls": FILES, "issuer": "https://a.example"}, r"tls: \S+cert.pem cannot be read"),
        ({"tls": dict.fromkeys(FILES, "policy.yaml"), "issuer": "https://a.example"}, "tls: .* in PEM"),
        ({"network": {"ca_files": ["policy.yaml"]}}, r"network.ca_files: \S+ must hold certificates"),
        ({"network": {"client_certificates": {"a": FILES}}}, r"network.client_certificates.a: \S+ cannot"),
        ({"metrics": {}}, "metrics: needs `listen:`"),
        ({"metrics": {"token": "short"}}, "metrics.token: must be 16"),
    ],
)
def test_mistake_stops_the_start_with_its_line(deploy, settings, advice):
    with pytest.raises(OperatorError, match=rf"mcpweir.yaml:\d+: {advice}"):
        serving.serve(Config.load(deploy(**settings).config_path), 1)


def test_metrics_on_the_public_port_need_their_token(deploy):
    weir = deploy()
    assert weir.start().http.get("/metrics").status_code == 404
    weir.restart(metrics={"token": (token := secrets.token_hex())})
    for wrong in ({}, {"Authorization": f"Bearer {token[:-1]}"}):
        assert weir.http.get("/metrics", headers=wrong).status_code == 401
    found = samples_in(weir.http.get("/metrics", headers={"Authorization": f"Bearer {token}"}))
    assert found["revocations_synced_timestamp_seconds",] == pytest.approx(time.time(), abs=30)
