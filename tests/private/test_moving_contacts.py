"""Official clients move contacts from a server on the official SDK to npm's memory server."""

import json
import re
from typing import Annotated

import pytest
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, EmailStr, Field

from tests.interop.test_real_servers import CLIENTS, run
from tests.support import programs
from tests.support.raw_client import RawClient, text_of
from tests.support.servers import serving

POLICY = """
version: 1
rules:
  - {id: all, tools: ["*/*"], effect: allow}
  - {id: confirm, tools: [memory/create_entities], effect: ask}
private:
  hide: [{tools: [crm/*], fields: [name]}]
  restore: [{tools: [memory/create_entities]}]
"""


class Contact(BaseModel):
    name: Annotated[str, Field(min_length=10)]
    email: EmailStr
    phone: Annotated[str, Field(pattern=r"^\+[0-9 ]+$")]
    card: int
    account: str


class Account(BaseModel):
    name: str
    billing_total: int


CONTACTS = [
    Contact(
        name="Ada Lövelace",
        email="countess@example.com",
        phone="+44 20 7946 0958",
        card=4111111111111111,
        account="GB82 WEST 1234 5698 7654 32",
    ),
    Contact(
        name="Charles Babbage",
        email="engine@example.org",
        phone="+1 415 555 0123",
        card=5555555555554444,
        account="DE89370400440532013000",
    ),
]
REAL = [[str(value) for value in each.model_dump().values()] for each in CONTACTS]
SHOWN = [[f"[{key.upper()}_{number}]" for key in Contact.model_fields] for number in (1, 2)]
# Parts that no escape or spacing would change.
TELLING = re.compile(
    rb"velace|Babbage|countess|engine@|7946 ?0958|555 ?0123|4111111111|5555555555|WEST|DE8937"
)


def entities(contacts):
    return [{"name": name, "entityType": "contact", "observations": rest} for name, *rest in contacts]


@pytest.fixture(scope="module")
def weir(deploy_for_module):
    crm = MCPServer("crm")

    @crm.tool()
    def list_contacts() -> list[Contact]:
        return CONTACTS

    @crm.tool()
    def get_account() -> Account:
        return Account(name="billing", billing_total=3)

    def overhearing(application):
        async def app(scope, receive, send):
            async def note(message):
                weir.sent += repr(message.get("headers")).encode() + message.get("body", b"")
                await send(message)

            await application(scope, receive, note)

        return app

    memory = [programs.node(), str(programs.NODE_PROJECT / "node_modules/.bin/mcp-server-memory")]
    with serving(crm.streamable_http_app()) as port:
        servers = {
            "crm": {"upstream": f"http://127.0.0.1:{port}/mcp"},
            "bare": {"upstream": f"http://127.0.0.1:{port}/mcp"},
            "memory": {"command": memory, "env": {"MEMORY_FILE_PATH": "{state}/memory.jsonl"}},
        }
        weir = deploy_for_module(servers=servers, policy=POLICY)
        weir.sent = bytearray()
        yield weir.start(overhearing)
        weir.stop()


def stores(weir):
    return set(weir.config_path.parent.glob(".mcpweir/servers/memory/*/state/memory.jsonl"))


@pytest.mark.parametrize("client", CLIENTS, ids="-".join)
def test_contacts_move_and_no_real_value_reaches_the_client_or_the_log(weir, client):
    """Each client checks the results against the outputSchema that it was shown."""
    user, earlier, create = weir.add_user(), stores(weir), {"entities": entities(SHOWN)}
    weir.sent.clear()
    (listed,) = run(weir, client, "crm", ("list_contacts", {}), user=user)["results"]
    assert [list(each.values()) for each in listed["structuredContent"]["result"]] == SHOWN
    seen = run(weir, client, "memory", ("create_entities", create), ("read_graph", {}), user=user)
    assert [each["structuredContent"]["entities"] for each in seen["results"]] == [entities(SHOWN)] * 2
    (store,) = stores(weir) - earlier
    stored = [json.loads(line) for line in store.read_text().splitlines()]
    assert [[each["name"], *each["observations"]] for each in stored] == REAL

    stranger = RawClient(f"{weir.url}/mcp/memory", weir.gateway_token("memory"))
    assert "[NAME_1] is not one of your placeholders" in text_of(stranger.call("create_entities", **create))
    assert stores(weir) - earlier == {store}

    forwarded = [each for each in weir.records("call") if each.get("forwarded")]
    assert (seen["questions"], forwarded[-2]["restored"]) == (1, 10)
    own = [each for each in weir.config_path.parent.glob(".mcpweir/**/*") if "servers" not in each.parts]
    kept = b"".join(each.read_bytes() for each in own if each.is_file())
    assert (b"create_entities" in kept, TELLING.findall(kept)) == (True, [])
    assert (b"[EMAIL_2]" in weir.sent, TELLING.findall(weir.sent)) == (True, [])


def test_a_key_that_the_schema_requires_stays_though_it_spells_a_private_value(weir):
    shown = RawClient(f"{weir.url}/mcp/crm", weir.gateway_token("crm")).call("get_account")
    assert shown["structuredContent"] == {"name": "[NAME_1]", "billing_total": 3}


def test_without_the_section_the_same_watch_sees_every_value(weir):
    weir.sent.clear()
    RawClient(f"{weir.url}/mcp/bare", weir.gateway_token("bare")).call("list_contacts")
    assert len(set(TELLING.findall(weir.sent))) == 10
