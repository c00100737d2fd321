import json
import re
import signal
import socket
import subprocess
import sys

import pytest

from mcpweir.demo.browser import Browser
from mcpweir.demo.processes import free_ports, python_module, running, wait_for_port
from mcpweir_core.errors import OperatorError
from tests.support.deployment import CALLBACK, PASSWORD, claims_of
from tests.support.servers import eventually


def mcpweir(folder, *arguments, stdin=""):
    command = python_module("mcpweir", *arguments)
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True, timeout=120)


def test_init_gives_a_deployment_that_serves_and_overwrites_nothing(tmp_path):
    assert mcpweir(tmp_path, "init").returncode == 0
    (port,), config, log = free_ports(1), tmp_path / "mcpweir.yaml", tmp_path / "log"
    edited = config.read_text().replace("8400", str(port))
    config.write_text(edited)
    assert "Kept mcpweir.yaml" in mcpweir(tmp_path, "init").stdout
    assert config.read_text() == edited

    with running(python_module("mcpweir", "serve", "-c", str(config)), log) as server, Browser() as http:
        wait_for_port(port, server, log)
        added = mcpweir(tmp_path, "client", "add", "ci", "--server", "shop", "--format", "json")
        form = {"grant_type": "client_credentials", **json.loads(added.stdout)}
        assert http.post(f"http://127.0.0.1:{port}/token", data=form).status_code == 200
        second = mcpweir(tmp_path, "serve")
        assert (second.returncode, "Cannot listen" in second.stderr) == (2, True)

        cursor = claims_of(http.get(f"http://127.0.0.1:{port}/revocations?nonce=n").text)["cursor"]
        with socket.create_connection(("127.0.0.1", port)) as long_poll:
            long_poll.sendall(
                f"GET /revocations?nonce=n&cursor={cursor}&wait=5 HTTP/1.1\r\nHost: x\r\n\r\n".encode()
            )
            http.get(f"http://127.0.0.1:{port}/healthz")
            server.terminate()
            assert long_poll.recv(12) == b"HTTP/1.1 200"
    assert "ERROR" not in log.read_text()


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({}, "Run `mcpweir init`"),
        ({"mcpweir.yaml": "issuer: http://127.0.0.1:1\nlisen: x\n"}, "mcpweir.yaml:2: lisen: unknown key"),
        (
            {"mcpweir.yaml": "{issuer: 'http://127.0.0.1:1', servers: {a: {upstream: 'http://a'}}}"},
            "policy.yaml",
        ),
    ],
)
def test_command_that_cannot_run_exits_2_without_a_traceback(tmp_path, files, advice):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = mcpweir(tmp_path, "serve")
    assert (done.returncode, done.stdout, advice in done.stderr, "Traceback" in done.stderr) == (
        2,
        "",
        True,
        False,
    )


def test_help_loads_none_of_the_server():
    code = (
        "import sys, mcpweir.cli; print({'sqlalchemy', 'pydantic', 'authlib', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.fixture(scope="module")
def populated(weir):
    weir.command("user", "add", "known", "--group=staff", "--password-stdin", stdin=PASSWORD)
    weir.command("client", "add", "known", "--server=billing")
    return weir


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("user add KNOWN --password-stdin", "exists"),
        ("user add client:ci --password-stdin", "A user name is"),
        ("user add new", "--password-stdin"),
        ("user add new --group a,b --password-stdin", "Repeat the option"),
        ("user edit known", "Say what to change"),
        ("user edit known --group new --remove-group stuff", "Present: staff"),
        ("user remove nobody", "no user"),
        ("client add known --server wiki", "exists"),
        ("client add https://app.example/c --server wiki", "A client name is"),
        ("client add dcr-1 --server wiki", "A client name is"),
        ("client add new --server biling", "Did you mean 'billing'?"),
        ("client add new --server billing --scope billing:reed", "Did you mean 'billing:read'?"),
        ("client add new --server wiki --redirect-uri http://app.example/cb", "must be https"),
        (f"client add new --server wiki --redirect-uri {CALLBACK} --group staff", "for machines"),
        ("client add new --server wiki --public", "needs --redirect-uri"),
        ("client add new --server wiki --jwks absent.json", "cannot be read"),
        ("client edit known", "change nothing"),
        (f"client edit known --redirect-uri {CALLBACK}", "a machine cannot"),
        ("revoke", "Give one of"),
        ("revoke --user known --client known", "Give one of"),
        ("revoke --user known --user nobody", "no user"),
        ("revoke --client nobody", "no client"),
        ("revoke --server biling", "Did you mean"),
        ("revoke --grant 123", "no grant"),
        ("keys revoke 123", "no key"),
    ],
)
def test_mistake_is_explained_and_changes_nothing(populated, arguments, advice):
    def state():
        lists = [populated.command(noun, "list", "--format", "json") for noun in ("user", "client", "keys")]
        return lists, claims_of(populated.http.get("/revocations?nonce=n").text)["cursor"]

    before = state()
    with pytest.raises(OperatorError, match=re.escape(advice)):
        populated.command(*arguments.split(), stdin=PASSWORD)
    assert state() == before


@pytest.mark.parametrize("password", ["", "short", "first line\nsecond line"])
def test_unusable_password_is_refused(weir, password):
    with pytest.raises(OperatorError, match="A password must"):
        weir.command("user", "add", "new", "--password-stdin", stdin=password)


def test_reset_password_and_rotated_secret_work_at_once(weir):
    name, machine = weir.add_user(), weir.add_client("--server=wiki")
    weir.command("user", "edit", name, "--password-stdin", stdin="a new password\n")
    for password, status in [(PASSWORD, 400), ("a new password", 200)]:
        browser = Browser()
        assert browser.submit(browser.get(weir.url), username=name, password=password).status_code == status
    rotated = weir.command("client", "edit", machine["client_id"], "--rotate-secret", "--format", "json")
    assert [weir.machine_token(client).status_code for client in (machine, rotated)] == [401, 200]


def test_client_that_loses_its_last_scope_has_none_rather_than_all(weir):
    machine = weir.add_client("--server=billing", "--group=finance", "--scope=billing:write")
    weir.command("client", "edit", machine["client_id"], "--remove-scope=billing:write")
    assert weir.machine_token(machine).json()["scope"] == ""


def test_lists_show_grants_and_no_secret_or_escape(weir):
    weir.register(client_name="\x1b]0;title\x07Editor")
    machine, tokens = weir.add_client("--server=wiki"), weir.flow().tokens()
    clients = weir.command("client", "list")
    assert machine["client_id"] in clients
    assert not re.search(f"{machine['client_secret']}|[\x1b\x07]", clients)
    (grant,) = weir.command("grant", "list", "--user", weir.user, "--format", "json")
    assert grant["id"] == claims_of(tokens["access_token"])["grant_id"]


def test_demo_tells_its_story_and_keeps_running_when_asked(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    log = tmp_path / "transcript"
    with running(python_module("mcpweir", "demo", "--keep"), log) as demo, Browser() as browser:
        eventually(lambda: "Ctrl-C" in log.read_text() or demo.poll() is not None, 180)
        transcript = log.read_text()
        assert re.search(r"refused +refund\(amount=200\).*finance", transcript), transcript
        assert re.search(r"ok +refund\(amount=200\).*\n +refused +refund\(amount=200\)", transcript)
        assert re.search(r"refused +the same access token +HTTP 401", transcript)
        assert re.search(r"critical +state-poisoned\n.*delivery_date", transcript)
        assert re.search(r"refused +checkout\(delivery_date=tomorrow\)", transcript)
        assert re.search(r"ok +\d tools reached, as before +0 findings", transcript)
        issuer, password = re.search(r"MCP URL +(\S+)/mcp/shop.*\n.*\n +Password +(\S+)", transcript).groups()
        assert browser.submit(browser.get(issuer), username="demo", password=password).status_code == 200
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    assert list(tmp_path.iterdir()) == [log]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(issuer.rpartition(":")[2])))


def test_taking_a_scope_away_never_widens_the_default(deploy):
    server = {
        "resource": "https://a.example",
        "scopes": ["read", "write", "admin"],
        "default_scopes": ["read"],
    }
    weir = deploy(servers={"a": server}).start()
    machine = weir.add_client("--server=a")
    weir.command("client", "edit", machine["client_id"], "--remove-scope=admin")
    assert [weir.machine_token(machine, scope=scope).json()["scope"] for scope in (None, "reed")] == [
        "read",
        "",
    ]


def test_argument_that_is_not_utf_8_is_refused(tmp_path):
    done = mcpweir(tmp_path, "revoke", "--user", "\udcff")
    assert (done.returncode, done.stderr) == (2, "error: An argument is not UTF-8 text.\n")


def test_endless_header_and_absurd_length_are_refused(deploy):
    weir = deploy().start_process()
    for head, status in [
        (b"GET /healthz HTTP/1.1\r\nX: ".ljust(64 * 1024 + 1, b"x"), b"400"),
        (b"GET /healthz HTTP/1.1\r\nX: ".ljust(64 * 1024 + 99, b"x") + b"\r\n\r\n", b"400"),
        (b"POST /token HTTP/1.1\r\nHost: x\r\nContent-Length: " + b"0" * 5000 + b"3\r\n\r\na=b", b"413"),
    ]:
        with socket.create_connection(("127.0.0.1", weir.port), timeout=10) as connection:
            connection.sendall(head)
            assert connection.recv(12) == b"HTTP/1.1 " + status
