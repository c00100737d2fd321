"""Each thing that a sandboxed server cannot do, it can do without the sandbox or with a grant."""

import contextlib
import functools
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from mcpweir.config import Config
from mcpweir.demo.processes import python_module
from mcpweir.sandboxing import sandbox_of
from mcpweir_core.errors import OperatorError
from tests.sandbox import probe
from tests.support import programs
from tests.support.raw_client import RawClient
from tests.support.servers import eventually

PROBE = [sys.executable, "-S", probe.__file__]
ABSENT = "FileNotFoundError"
KEY = secrets.token_hex(16)


def caller(weir, server):
    client = RawClient(f"{weir.url}/mcp/{server}", weir.gateway_token(server))
    return lambda tool, **arguments: client.call(tool, **arguments)["structuredContent"]["value"]


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            yield path.read_bytes().decode(errors="replace")


def is_running(mark):
    return any(mark in each for each in command_lines())


@pytest.fixture(scope="module")
def weir(deploy_for_module):
    weir = deploy_for_module()
    weir.folder = folder = weir.config_path.parent
    for name in ("docs", "work", "private"):
        (folder / name).mkdir()
        (folder / name / "note").write_text(name)
    (folder / "docs/link").symlink_to(folder / "private/note")
    for name in ("api-key", "mcpweir.yaml.bak"):
        (folder / name).write_text(KEY)
    shutil.copy(probe.__file__, folder / "server.py")
    grants = {"read": ["docs"], "write": ["work"], "network": True}
    servers = {
        "open": {"command": PROBE},
        "closed": {
            "command": [sys.executable, "server.py"],
            "sandbox": True,
            "env": {"KEY": "${file:api-key}"},
        },
        "granted": {"command": PROBE, "sandbox": grants},
        "beside": {"command": PROBE, "sandbox": {"read": ["."]}},
        "needy": {"command": [sys.executable, "-c", "open('private/note')"], "sandbox": True},
    }
    weir.configure(servers=servers, database="sqlite:///data.db")
    weir.start()
    weir.on = functools.cache(functools.partial(caller, weir))
    return weir


def test_a_file_is_read_only_with_a_grant(weir):
    def read(server, name):
        return weir.on(server)("read", path=str(weir.folder / name))

    assert [read(each, "docs/note") for each in ("open", "granted", "closed")] == ["docs", "docs", ABSENT]
    for name in ("private/note", "docs/link", "docs/../private/note"):
        assert [read(each, name) for each in ("open", "granted", "closed")] == ["private", ABSENT, ABSENT]
    assert weir.on("closed")("entries", path=".") == [".mcpweir", "server.py"]


def test_a_file_is_written_only_with_a_grant_and_never_into_thin_air(weir):
    call = weir.on("granted")
    for path in ("docs/new", "docs/note", "new"):
        assert call("write", path=path) == "read-only"
    assert weir.on("closed")("write", path="server.py") == "read-only"
    call("write", path="work/new")
    assert (weir.folder / "work/new").read_text() == "written"


def test_a_listener_on_loopback_is_reached_only_with_a_grant(weir):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        listener.setblocking(False)
        assert weir.on("closed")("connect", address=port) == "ConnectionRefusedError"
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert [weir.on(each)("connect", address=port) for each in ("open", "granted")] == ["connected"] * 2


def test_a_socket_file_is_out_of_reach_even_with_the_network(weir):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{folder}/socket")
        listener.listen()
        assert [weir.on(each)("connect", address=path) for each in ("open", "granted")] == [
            "connected",
            ABSENT,
        ]


def test_mcpweirs_own_files_stay_hidden_in_a_granted_folder(weir):
    own = {"mcpweir.yaml", "mcpweir.yaml.bak", "policy.yaml", "api-key", "data.db", "data.db-wal"}
    assert own <= set(weir.on("open")("entries", path="."))
    call = weir.on("beside")
    assert call("entries", path=".") == [".mcpweir", "docs", "private", "server.py", "work"]
    assert call("entries", path=".mcpweir") == ["servers"] != weir.on("open")("entries", path=".mcpweir")
    assert call("read", path="private/note") == "private"
    shutil.copy(weir.config_path, draft := weir.folder / "draft")
    draft.replace(weir.config_path)  # as an editor saves
    assert call("read", path="mcpweir.yaml") == ABSENT


def test_a_user_has_their_own_state_and_nobody_elses(weir):
    first, second = weir.on("beside"), caller(weir, "beside")
    path = first("about")["environment"]["HOME"] + "/note"
    first("write", path=path)
    assert [call("read", path=path) for call in (first, weir.on("open"), second)] == [
        "written",
        "written",
        ABSENT,
    ]


def test_it_has_no_capabilities_sees_no_other_process_and_its_secrets_are_on_no_command_line(weir):
    inside, outside = weir.on("closed")("about"), weir.on("open")("about")
    assert (inside["capabilities"], inside["processes"], inside["session"]) == ([0, 0, 0], 2, 1)
    assert set(inside["namespaces"]).isdisjoint(outside["namespaces"])
    assert inside["environment"].keys() - outside["environment"].keys() == {"KEY", "PWD"}
    assert inside["environment"]["KEY"] == KEY
    assert (is_running("server.py"), is_running(KEY)) == (True, False)
    assert weir.on("closed")("read", path="/proc/1/environ") in ("", "PermissionError")


def test_the_log_says_what_to_grant_and_the_client_is_not_told(weir, caplog):
    client = RawClient(f"{weir.url}/mcp/needy", weir.gateway_token("needy"))
    assert client.call("about")["message"] == "The server 'needy' exited."
    hint = f"It cannot see {weir.folder}/private/note. If it should, grant `sandbox: {{read: [PATH]}}`"
    assert hint in caplog.text
    with pytest.raises(OperatorError, match=re.escape(hint)):
        weir.command("pin", "needy")


def test_stopping_leaves_time_to_clean_up_and_then_no_process(deploy):
    weir = deploy(servers={"own": {"command": PROBE, "sandbox": True}}).start()
    call, mark = caller(weir, "own"), secrets.token_hex(8)
    home = call("about")["environment"]["HOME"]
    call("linger", mark=mark)
    eventually(lambda: is_running(mark))
    weir.stop()
    assert Path(home, "bye").exists()
    eventually(lambda: not is_running(mark))


def test_it_holds_its_users_lock_and_dies_with_a_killed_gateway(deploy):
    weir = deploy(servers={"own": {"command": PROBE, "sandbox": True}}).start_process()
    call, mark = caller(weir, "own"), secrets.token_hex(8)
    take_lock = ["flock", "--nonblock", Path(call("about")["environment"]["HOME"]).with_name("owner"), "true"]
    # This is on uvloop, which starts processes in a way of its own.
    assert "MCPWEIR_MASTER_KEY" not in f"{call('about')} {call('read', path='/proc/1/environ')}"
    assert [Path(each).name for each in call("about")["inherited"]] == ["owner"]
    call("linger", mark=mark)
    eventually(lambda: is_running(mark))
    assert subprocess.run(take_lock, check=False).returncode == 1
    weir.process.kill()
    eventually(lambda: not is_running(mark) and subprocess.run(take_lock, check=False).returncode == 0)


def test_real_servers_run_with_their_state_and_their_grants(deploy, tmp_path):
    binaries, _ = programs.NODE_PROJECT / "node_modules/.bin", programs.node()
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "note").write_text(name)
    servers = {
        "memory": {
            "command": [str(binaries / "mcp-server-memory")],
            "env": {"MEMORY_FILE_PATH": "{state}/m"},
        },
        "files": {
            "command": [str(binaries / "mcp-server-filesystem"), str(tmp_path)],
            "sandbox": {"read": [str(tmp_path / "in")]},
        },
    }
    weir = deploy(servers=servers, issuer="https://weir.example").start()
    memory, files = (RawClient(f"{weir.url}/mcp/{name}", weir.gateway_token(name)) for name in servers)
    memory.call("create_entities", entities=[{"name": "kept", "entityType": "test", "observations": []}])
    (stored,) = weir.config_path.parent.glob(".mcpweir/servers/memory/*/state/m")
    assert "kept" in stored.read_text()
    texts = [
        files.call("read_text_file", path=f"{tmp_path}/{each}/note")["content"][0]["text"]
        for each in ("in", "out")
    ]
    assert (texts[0], texts[1][:6]) == ("in", "ENOENT")


@pytest.mark.parametrize(
    ("issuer", "setting", "is_sandboxed"),
    [
        ("https://weir.example", None, True),
        ("https://weir.example", False, False),
        ("https://localhost", None, False),
        ("http://127.0.0.1:8400", {}, True),
    ],
)
def test_an_issuer_beyond_loopback_makes_it_the_default(deploy, issuer, setting, is_sandboxed):
    entry = {"command": PROBE} | ({} if setting is None else {"sandbox": setting})
    config = Config.load(deploy(issuer=issuer, servers={"own": entry}).config_path)
    assert bool(sandbox_of(config, "own")) == is_sandboxed


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"write": ["."]}, "cannot be granted for writing, since it holds"),
        ({"read": ["policy.yaml"]}, "is mcpweir's own"),
        ({"read": ["absent"]}, "does not exist"),
        ({"read": ["/"]}, "cannot be granted"),
        ({"read": ["a/b"], "write": ["a"]}, "cannot be read-only"),
        ({"read": ["a/link"], "write": ["a"]}, "cannot be read-only"),
        ({"write": ["a", "a/link"]}, "could put a link in its place"),
        ({"read": ["shared/part"]}, "could put a link in its place"),
        ({"write": [sys.prefix]}, "cannot be granted for writing, since it holds"),
        ({"netwrok": True}, "Did you mean 'network'"),
        ({"enabled": False, "network": True}, "would limit nothing"),
        ("yes", "must be true, false, or the grants"),
    ],
)
def test_a_mistaken_grant_is_refused_with_its_line(deploy, setting, message):
    other = {"command": PROBE, "sandbox": {"write": ["shared"]}}
    path = deploy(servers={"own": {"command": PROBE, "sandbox": setting}, "other": other}).config_path
    for name in ("a/b", "shared/part", "elsewhere"):
        (path.parent / name).mkdir(parents=True)
    (path.parent / "a/link").symlink_to("../elsewhere")
    with pytest.raises(OperatorError, match=rf"mcpweir.yaml:\d+: servers.own.sandbox.*{message}"):
        sandbox_of(Config.load(path), "own")


def test_serve_refuses_to_start_where_user_namespaces_are_forbidden(deploy, tmp_path, monkeypatch):
    (stand_in := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    stand_in.chmod(0o755)
    weir = deploy(issuer="https://weir.example", servers={"own": {"command": PROBE}})
    monkeypatch.setenv("PATH", str(tmp_path))
    command = python_module("mcpweir", "serve", "-c", str(weir.config_path))
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 2
    assert all(
        each in done.stderr for each in ("'own'", "No permissions", "user namespaces", "`sandbox: false`")
    )
    stand_in.unlink()
    with pytest.raises(OperatorError, match="install the package bubblewrap"):
        weir.command("pin")
    assert "bubblewrap" in weir.command("audit", exit_code=2)
