import pytest

from mcpweir.demo.processes import free_ports
from tests.support.mcp_requests import mcp_request, message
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
  - {id: staff, tools: [shop/*, down/*], prompts: [shop/public], resources: ["shop/doc://public/*"],
     when: '"staff" in user.groups', effect: allow}
  - {id: no-wipe, tools: [shop/wipe], effect: deny}
  - {id: large, tools: [shop/refund], when: args.amount > 100, effect: deny, reason: Ask finance.}
  - {id: forced, tools: [shop/refund], effect: deny,
     when: has(args.options) && has(args.options.force) && args.options.force}
  - {id: scripts, tools: [shop/refund], effect: deny,
     when: has(args.note) && args.note != null && args.note.endsWith(".sh")}
  - {id: remote, tools: [shop/remote], when: has(args.x), effect: deny}
  - {id: keys, resources: [shop/*.pem], effect: deny}
  - {id: topic, prompts: [shop/public], when: has(args.topic) && args.topic == "pay", effect: deny}
"""


class Gateway:
    def __init__(self, weir):
        self.weir = weir
        self.machine = weir.add_client("--server=shop", "--server=down", "--group=staff")
        self.token = self.token_for("shop")

    def token_for(self, server, machine=None):
        response = self.weir.machine_token(machine or self.machine, resource=f"{self.weir.url}/mcp/{server}")
        return response.json()["access_token"]

    def send(self, body, headers=None, content=None):
        return self.weir.http.post("/mcp/shop", **mcp_request(self.token, body, headers, content))

    def call(self, name, headers=None, **arguments):
        return self.send(message("tools/call", name=name, arguments=arguments), headers)

    def stream(self, body, token=None):
        return self.weir.http.stream("POST", "/mcp/shop", **mcp_request(token or self.token, body))


@pytest.fixture(scope="module")
def recorder():
    with recording(TOOLS) as recorder:
        yield recorder


@pytest.fixture
def upstream(recorder):
    recorder.reset()
    return recorder


@pytest.fixture(scope="module")
def gateway(deploy_for_module, recorder):
    (unused_port,) = free_ports(1)
    servers = {
        "shop": {
            "upstream": recorder.url,
            "headers": {"X-Api-Key": "own"},
            "scopes": ["use"],
            "timeout": "2s",
        },
        "down": {"upstream": f"http://127.0.0.1:{unused_port}/mcp"},
    }
    origins = ["http://localhost:6274"]
    return Gateway(deploy_for_module(servers=servers, policy=POLICY, allowed_origins=origins).start())
