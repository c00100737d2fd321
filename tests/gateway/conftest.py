import functools
import itertools

import pytest

from mcpweir.demo.processes import free_ports
from tests.support.raw_client import ERAS, RawClient
from tests.support.recording import recording

TOOLS = {
    "echo": {"type": "object"},
    "wipe": {"type": "object"},
    "refund": {
        "type": "object",
        "properties": {
            "amount": {"type": "number", "default": 1000},
            "region": {"type": "string", "x-mcp-header": "Region"},
            "note": {"type": ["string", "null"], "default": None},
            "options": {"anyOf": [{"$ref": "#/$defs/Options"}, {"type": "null"}]},
            "env": {"type": "object"},
        },
        "$defs": {
            "Options": {"type": "object", "properties": {"force": {"type": "boolean", "default": True}}}
        },
    },
    "remote": {"$ref": "file:///schema.json"},
}
POLICY = """
version: 1
rules:
  - {id: staff, tools: ["*/*"], prompts: ["*/public"], resources: ["*/doc://public/*"],
     when: '"staff" in user.groups', effect: allow}
  - {id: no-wipe, tools: ["*/wipe"], effect: deny}
  - {id: large, tools: ["*/refund"], when: args.amount > 100, effect: deny, reason: Ask finance.}
  - {id: forced, tools: ["*/refund"], effect: deny,
     when: has(args.options) && has(args.options.force) && args.options.force}
  - {id: scripts, tools: ["*/refund"], effect: deny,
     when: has(args.note) && args.note != null && args.note.endsWith(".sh")}
  - {id: remote, tools: ["*/remote"], when: has(args.x), effect: deny}
  - {id: keys, resources: ["*/*.pem"], effect: deny}
  - {id: topic, prompts: ["*/public"], when: has(args.topic) && args.topic == "pay", effect: deny}
"""


@pytest.fixture(scope="package")
def recorders():
    with recording(TOOLS, "modern") as modern, recording(TOOLS, "legacy") as legacy:
        yield {"modern": modern, "legacy": legacy}


@pytest.fixture(scope="module")
def weir(deploy_for_module, recorders):
    """Its servers are named for their eras."""
    (unused_port,) = free_ports(1)
    settings = {"headers": {"X-Api-Key": "own"}, "scopes": ["use"], "timeout": "1s"}
    servers = {era: {"upstream": recorder.url, **settings} for era, recorder in recorders.items()}
    servers["down"] = {"upstream": f"http://127.0.0.1:{unused_port}/mcp"}
    weir = deploy_for_module(
        servers=servers, policy=POLICY, allowed_origins=["http://localhost:6274"]
    ).start()
    weir.staff_token = functools.cache(lambda server: weir.gateway_token(server, groups=["staff"]))
    return weir


@pytest.fixture(params=list(itertools.product(ERAS, ERAS)), ids="-to-".join)
def eras(request):
    """Of the client and of the server."""
    return request.param


@pytest.fixture
def upstream(recorders, eras):
    recorders[eras[1]].reset()
    return recorders[eras[1]]


@pytest.fixture
def connect(weir, eras):
    def connect(capabilities=None, token=None):
        url, server = f"{weir.url}/mcp/{eras[1]}", eras[1]
        return RawClient(url, token or weir.staff_token(server), eras[0], capabilities)

    return connect


@pytest.fixture
def client(connect):
    return connect()


def only(client=ERAS, server=ERAS):
    """Narrows the eras that a test runs in."""
    pairs = list(itertools.product(*([era] if isinstance(era, str) else era for era in (client, server))))
    return pytest.mark.parametrize("eras", pairs, ids="-to-".join)
