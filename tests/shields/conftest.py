import json
import secrets

import pytest

from tests.support.raw_client import ERAS, FORM, TASKS, RawClient
from tests.support.recording import recording, result

OPEN = {"type": "object"}
TOOLS = {
    **dict.fromkeys(
        ("create", "get", "link", "delete", "search", "put", "open", "drop", "lease", "write"), OPEN
    ),
    "plan": {"type": "object", "properties": {"due": {"type": "string"}, "data": {}}, "required": []},
}
POLICY = """
version: 1
rules:
  - {id: all, tools: ["*/*"], resources: ["*/*"], prompts: ["*/*"], effect: allow}
  - {id: careful, tools: ["*/link"], when: has(args.careful), effect: ask}
shields:
  handles:
    - id: note
      minted_by:
        - {tools: ["*/create"], result: id}
        - {tools: ["*/create"], text: "Created note {}"}
      taken_by:
        - {tools: ["*/get"], prompts: ["*/review"], arguments: [id]}
        - {tools: ["*/link"], arguments: [links.to, weights.$key]}
        - {resources: ["*/note://*"], uri: "note://{}"}
      released_by:
        - {tools: ["*/delete"], arguments: [id], confirmed_by: Deleted}
      listed_by:
        - {tools: ["*/search"], at: [notes.id], counts: [total], keep: [cursor]}
      shared_within: [team]
    - id: page
      minted_by: [{tools: ["*/put"], argument: pages.name, result: name}]
      taken_by: [{tools: ["*/open"], arguments: [name]}]
      released_by: [{tools: ["*/drop"], arguments: [name]}]
    - id: lease
      minted_by: [{tools: ["*/lease"], result: id}]
      taken_by: [{tools: ["*/get"], arguments: [lease]}]
      expires_after: 1m
  one_at_a_time: [{id: alone, tools: ["*/write"], wait: 1s}]
  input:
    - id: real-dates
      tools: ["*/plan"]
      json_schema:
        required: [due]
        properties: {due: {$ref: "#/$defs/day"}}
        $defs: {day: {format: date}}
      max_bytes: 200
      max_depth: 3
"""


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def new_id():
    return f"n-{secrets.token_hex(4)}"


@pytest.fixture(scope="module")
def recorders():
    with recording(TOOLS, "modern") as modern, recording(TOOLS, "legacy") as legacy:
        yield {"modern": modern, "legacy": legacy}


@pytest.fixture(scope="module")
def weir(deploy_for_module, recorders):
    weir = deploy_for_module(
        servers={era: {"upstream": each.url} for era, each in recorders.items()}, policy=POLICY
    )
    weir.start()
    groups = {"alice": [], "bob": [], "carol": ["--group=team"], "dave": ["--group=team"]}
    weir.users = {
        name: weir.add_client(*(f"--server={era}" for era in ERAS), *groups[name]) for name in groups
    }
    return weir


@pytest.fixture
def eras():
    return "modern", "modern"


@pytest.fixture
def upstream(recorders, eras):
    recorders[eras[1]].reset()
    return recorders[eras[1]]


@pytest.fixture
def connect(weir, eras):
    def connect(name, capabilities=None):
        url = f"{weir.url}/mcp/{eras[1]}"
        token = weir.machine_token(weir.users[name], resource=url).json()["access_token"]
        return RawClient(url, token, eras[0], capabilities)

    return connect


@pytest.fixture
def alice(connect):
    return connect("alice", FORM | TASKS)


@pytest.fixture
def bob(connect):
    return connect("bob", FORM | TASKS)


@pytest.fixture
def make(upstream):
    def make(client, handle=None):
        upstream.answer = result(**text({"id": (handle := handle or new_id())}))
        assert not client.call("create").get("isError")
        upstream.reset()
        return handle

    return make
