"""Ordinary ways to install a server just run, and what lies beside them stays out of sight."""

import asyncio
import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

from mcpweir_core.client import handshake
from mcpweir_core.client.connection import Route, ServerError
from mcpweir_core.client.scratch import scratch_program
from mcpweir_core.sandbox.grants import Sandbox
from mcpweir_core.sandbox.system import private_in, system_paths
from mcpweir_core.sandbox.view import MAX_PATHS, View
from mcpweir_core.wire.messages import new_request
from tests.sandbox import probe
from tests.support import programs

PROBE = Path(probe.__file__).read_text()
SITE = f"lib/python3.{sys.version_info.minor}/site-packages"
NODE_PROBE = """
const fs = require("fs");
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const value = fs.existsSync(params?.arguments?.path) ? "secret" : "FileNotFoundError";
  const result = { protocolVersion: "2025-11-25", capabilities: {}, structuredContent: { value } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
"""


@pytest.fixture
def project(tmp_path):
    make(folder := tmp_path / "project", {".env": "secret", "data/customers.json": "secret"})
    return folder


def make(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(content)
            path.chmod(0o755 if content.startswith("#!") else 0o644)


def read_through(command, project, names, sandbox, **environment):
    async def run():
        root = project.with_name("scratch")
        program = scratch_program([*map(str, command)], environment, root, root / "cache", sandbox)
        connection = await handshake.start_process(program._replace(folder=project), 30, ["legacy"], {})
        try:
            return [await read(connection, name) for name in names]
        finally:
            await connection.close()

    async def read(connection, name):
        request = new_request("tools/call", {})
        request.params.update(name="read", arguments={"path": str(project / name)})
        return (await connection.request(request, Route())).message["result"]["structuredContent"]["value"]

    return asyncio.run(run())


def assert_runs_blind(command, project, *more, **environment):
    names = (".env", "data/customers.json", *more)
    assert set(read_through(command, project, names, None, **environment)) == {"secret"}
    assert set(read_through(command, project, names, Sandbox(), **environment)) == {"FileNotFoundError"}


@pytest.mark.parametrize(
    "arguments",
    [["server.py"], ["-u", "server.py"], ["-m", "server"], ["-m", "app"], ["-c", "import server"]],
)
def test_python_with_a_script_or_a_module(project, arguments):
    files = {
        "server.py": "import helper, tools.text, app.__main__",
        "helper.py": "",
        "tools/text.py": "",
        "tools/key.pem": "secret",
        "app/__init__.py": "import pathlib; pathlib.Path(__file__).with_name('schema.json').read_text()",
        "app/__main__.py": PROBE.replace('__name__ == "__main__"', "True"),
        "app/schema.json": "{}",
    }
    make(project, files)
    assert_runs_blind([sys.executable, *arguments], project, "tools/key.pem")


@pytest.mark.parametrize("layout", ["wheel", "src", "flat", "finder", "copied interpreter"])
def test_a_console_script_behind_a_link(project, layout):
    """The project's folder is itself the environment, as after `python -m venv .`."""
    venv.create(project, symlinks=layout != "copied interpreter")
    home = {"src": "src", "flat": ".", "finder": "elsewhere"}.get(layout, SITE)
    finder = (
        f"import sys\nMAPPING = {{'shop': '{project}/elsewhere/shop'}}\nsys.path.append(MAPPING['shop'][:-5])"
    )
    files = {
        f"{home}/shop/__init__.py": PROBE,
        "bin/shop": f"#!{project}/bin/python\nfrom shop import main\nmain()\n",
        f"{SITE}/shop.pth": "import __editable___shop" if layout == "finder" else str(project / home),
        f"{SITE}/__editable___shop.py": finder * (layout == "finder"),
        "../local/bin/shop": Path("../../project/bin/shop"),
        "../local/share/keyring": "secret",
    }
    make(project, files)
    assert_runs_blind(
        ["shop"], project, "../local/share/keyring", PATH=f"{project.parent}/local/bin:{os.defpath}"
    )


def test_a_version_managers_shim_and_a_shell(project):
    root = project.with_name("pyenv")
    files = {
        "shims/python": f'#!/bin/sh\nexec {root}/libexec/pyenv "$@"\n',
        "libexec/pyenv": f'#!/bin/sh\nexec {root}/versions/$(cat .python-version)/bin/python "$@"\n',
        "versions/3/bin/python": Path(sys.executable).resolve(),
    }
    make(root, files)
    make(project, {"server.py": PROBE, ".python-version": "3"})
    assert_runs_blind(["sh", "-c", "exec python server.py"], project, PATH=f"{root}/shims:{os.defpath}")


def test_packages_on_pythonpath(project):
    make(project, {"vendor/shop.py": PROBE, "vendor/shop-1.dist-info/METADATA": ""})
    assert_runs_blind([sys.executable, "-m", "shop"], project, PYTHONPATH="vendor")


@pytest.mark.parametrize(
    "command", ["node_modules/.bin/shop", "node server.js", "node packages/own/dist/index.js"]
)
def test_node_with_hoisted_dependencies_and_workspaces(project, command):
    programs.node()
    files = {
        "package.json": "{}",
        "server.js": "require('./tools/start')",
        "tools/start.js": "require('own')",
        "packages/own/package.json": '{"main": "dist/index.js"}',
        "packages/own/dist/index.js": "require('../package.json'); require('hoisted')",
        "packages/own/.env": "secret",
        "node_modules/own": Path("../packages/own"),
        "node_modules/hoisted/index.js": NODE_PROBE,
        "node_modules/shop/cli.js": "#!/usr/bin/env node\nrequire('hoisted')",
        "node_modules/.bin/shop": Path("../shop/cli.js"),
    }
    make(project, files)
    assert_runs_blind(command.split(), project, "packages/own/.env")


def test_a_link_that_poses_as_code_shows_nothing(project):
    links = {
        "notes.py": Path(".env"),
        "dist": Path("data"),
        "node_modules": Path("data"),
        "helpers": Path("data"),
    }
    make(
        project,
        {"server.py": f"'import helpers'\n{PROBE}", "server.js": NODE_PROBE, "package.json": "{}", **links},
    )
    assert_runs_blind([sys.executable, "server.py"], project, "notes.py")
    assert_runs_blind([programs.node(), "server.js"], project, "dist/customers.json")


def test_its_variables_do_not_act_on_bubblewrap_or_become_its_options(project):
    make(project, {"server.py": PROBE})
    with pytest.raises(ServerError, match="could not be started"):
        read_through([sys.executable, "server.py"], project, [".env"], Sandbox(), NAME="x\0--share-net")
    # The loader complains once in each program that it acts on.
    read_through([sys.executable, "server.py"], project, [], Sandbox(), LD_PRELOAD="absent.so")
    assert (project.with_name("scratch") / "stderr").read_text().count("absent.so") == 1


def test_a_folder_with_too_much_code_is_refused_unless_granted(project):
    make(project, {"server.py": PROBE} | {f"module{number}.py": "" for number in range(MAX_PATHS)})
    with pytest.raises(ServerError) as refusal:
        read_through([sys.executable, "server.py"], project, [], Sandbox())
    assert f"limit of {MAX_PATHS}" in refusal.value.cause
    assert read_through([sys.executable, "server.py"], project, [".env"], Sandbox(read=(project,))) == [
        "secret"
    ]


def test_the_system_is_shown_without_its_secrets(tmp_path):
    view = View(())
    for path in system_paths()[0]:
        view.show(path)
    assert view.shows(Path(shutil.which("sh")))
    unseen = (
        "/etc/shadow /etc/ssl/private /etc/ssh /usr/local/etc /usr/src /opt /var/lib /run /root /home /sys"
    )
    assert [each for each in unseen.split() if view.shows(Path(each))] == []

    make(tmp_path, {"certs/public.pem": "", "certs/misplaced.key": ""})
    (tmp_path / "certs").chmod(0o755)
    (tmp_path / "certs/misplaced.key").chmod(0o600)
    assert list(private_in(tmp_path / "certs")) == [tmp_path / "certs/misplaced.key"]


@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("own/bin/python server.py", {f"own/{SITE}/more.pth": "../../../../other"}),
        ("own/bin/python own/start.py", {"own/start.py": f"#!other/tool\n{PROBE}"}),
        ("own/bin/python server.py own/plugin.py", {"own/plugin.py": Path("../other/settings.py")}),
        ("own/bin/python server.py own/a.js", {"own/a.js": "", "own/node_modules/x": Path("../../other")}),
    ],
)
def test_nothing_in_a_writable_folder_widens_the_next_sandbox(project, command, written):
    venv.create(project / "own", symlinks=True)
    secrets = {"other/settings.py": "secret", "other/src/keys.js": "secret"}
    others = {"other/tool": "#!/usr/bin/python3", "other/package.json": "{}"}
    make(project, {"server.py": PROBE} | secrets | others | written)
    seen = read_through(command.split(), project, secrets, Sandbox(write=(project / "own",)))
    assert set(seen) == {"FileNotFoundError"}


def test_a_server_that_another_may_change_does_not_start(project):
    make(project, {"server.py": PROBE})
    with pytest.raises(ServerError) as refusal:
        read_through([sys.executable, "server.py"], project, [], Sandbox(written_by_others=(project,)))
    assert "server.py, which another server may change" in refusal.value.cause
