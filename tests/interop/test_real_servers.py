"""Unmodified SDK clients of both major versions, through the gateway, to npm's reference servers."""

import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from tests.support import programs

CLIENTS = [("python", "1"), ("python", "2"), ("typescript", "1"), ("typescript", "2")]
OUTSIDE = """
  - {id: inside, tools: [files/write_file], when: '!in_folder(args.path, "FOLDER/public")', effect: deny}
"""


@pytest.fixture(scope="module")
def weir(deploy_for_module, tmp_path_factory):
    def command(name):
        return [
            programs.node(),
            str(programs.NODE_PROJECT / f"node_modules/@modelcontextprotocol/{name}/dist/index.js"),
        ]

    (public := (folder := tmp_path_factory.mktemp("files")) / "public").mkdir()
    servers = {
        "memory": {"command": command("server-memory"), "env": {"MEMORY_FILE_PATH": "{state}/memory.jsonl"}},
        "files": {"command": [*command("server-filesystem"), str(folder)], "shared": True},
    }
    policy = files("mcpweir").joinpath("starter/policy.yaml").read_text() + OUTSIDE.replace(
        "FOLDER", str(folder)
    )
    weir = deploy_for_module(servers=servers, policy=policy)
    weir.public = public
    weir.command("pin")
    assert "no mistakes" in weir.command("policy", "check")
    return weir.start()


def run(weir, client, server, *calls, user=None):
    language, major = client
    environment = os.environ | {"TOKEN": weir.gateway_token(server, user or weir.add_user("staff"))}
    command = [programs.node(), programs.NODE_PROJECT / "sdk_client.js"]
    if language == "python":
        command = [sys.executable, "-P", Path(programs.__file__).with_name("sdk_client.py")]
        environment |= {"PYTHONPATH": str(programs.python_sdk_1())} if major == "1" else {}
    arguments = [major, f"{weir.url}/mcp/{server}", json.dumps(calls)]
    done = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("client", CLIENTS, ids="-".join)
def test_each_user_has_a_memory_of_their_own_and_confirms_writes(weir, client):
    entity = {"name": "-".join(client), "entityType": "test", "observations": ["a\u2028b"]}
    seen = run(weir, client, "memory", ("create_entities", {"entities": [entity]}), ("read_graph", {}))
    assert ("search_nodes" in seen["tools"], seen["questions"]) == (True, 1)
    assert seen["results"][1]["structuredContent"]["entities"] == [entity]


@pytest.mark.parametrize("client", CLIENTS, ids="-".join)
def test_files_are_written_only_inside_the_folder(weir, client):
    path, escape = (f"{weir.public}/{step}{'-'.join(client)}" for step in ("", "../"))
    writes = [("write_file", {"path": each, "content": "text"}) for each in (path, escape)]
    seen = run(weir, client, "files", *writes, ("read_text_file", {"path": path}))
    assert [bool(result.get("isError")) for result in seen["results"]] == [False, True, False]
    assert (seen["results"][2]["content"][0]["text"], seen["questions"], Path(escape).exists()) == (
        "text",
        1,
        False,
    )
