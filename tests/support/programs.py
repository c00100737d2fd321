"""Outside programs. A test that lacks one skips, except in CI, where it fails."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from mcpweir.demo.processes import free_ports

NODE_PROJECT = Path(__file__).parents[1] / "node"


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or missing("chromium is not on PATH")


def node():
    path = shutil.which("node") or missing("node is not on PATH")
    version = subprocess.run([path, "--version"], capture_output=True, text=True, check=True).stdout.strip()
    if int(version.lstrip("v").split(".")[0]) < 22:
        missing(f"Node 22 is needed, and {version} is on PATH")
    if not (NODE_PROJECT / "node_modules").exists():
        missing("run `npm install --prefix tests/node`")
    return path


def python_sdk_1():
    """The folder to put on PYTHONPATH."""
    folder = Path(__file__).parents[2] / ".tools/sdk1"
    return folder if folder.exists() else missing("run `pip install --target .tools/sdk1 mcp==1.30.0`")


@contextlib.contextmanager
def postgresql():
    """A throwaway cluster on loopback. Gives its URL, without a database name."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    programs = Path(found[-1] or missing("PostgreSQL's initdb was not found")).parent
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=test", "--no-sync", "--encoding=UTF8", "--locale=C")
        options = f"-p {port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgresql://test@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
