"""Outside programs. A test that lacks one skips, except in CI, where it fails."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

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


def nginx():
    return shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or missing("nginx is not on PATH")
