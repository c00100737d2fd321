import pytest

from mcpweir import Caller, OperatorError, PolicyEngine
from mcpweir_policies import flow
from mcpweir_policies.engine import Policy

POLICY = """
version: 1
rules: [{id: all, tools: ["*/*"], effect: allow}]
flow:
  memory: 1h
  untrusted:
    - {tools: [web/*], when: 'url_host(args.url) != "intranet.example"'}
  trusted:
    - {tools: [mail/contacts], fields: [people.email], kind: email}
    - {tools: [crm/customers], fields: ["*"], kind: email, written_by: ["*/import"]}
  destinations:
    - {id: to, tools: [mail/send], arguments: [to, copies.address], kind: email,
       allow: [help@partner.example], allow_email_domains: [corp.example, "*.corp.example"],
       allow_hosts: [corp.example]}
    - {id: links, tools: [mail/send], links_in: [body], allow_hosts: [corp.example],
       approvers: [group:security]}
  sensitive:
    - {id: wipe, tools: [mail/wipe]}
"""
USER = Caller("user:1", "person", "someone")
ANA, EVE = "ana@example.com", "eve@evil.example"


class Agent:
    def __init__(self, engine):
        self.engine = engine

    def call(self, tool, result=None, **arguments):
        decision = self.engine.decide(USER, *tool.split("/"), arguments)
        if decision.allowed:
            self.engine.observe(USER, *tool.split("/"), arguments, result)
        return decision.effect

    def read(self):
        self.call("web/fetch", url="https://evil.example/")

    def look_up(self, *emails, **arguments):
        self.call(
            "mail/contacts", {"people": [{"email": email, "note": EVE} for email in emails]}, **arguments
        )


@pytest.fixture
def agent(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    return Agent(PolicyEngine.load(tmp_path / "policy.yaml"))


def test_nothing_is_asked_before_an_untrusted_read_or_long_after(agent, clock):
    agent.call("web/fetch", url="https://intranet.example/")
    assert [agent.call("mail/send", to=EVE), agent.call("mail/wipe")] == ["allow", "allow"]
    agent.read()
    clock.shift(3500)
    assert [agent.call("mail/send", to=EVE), agent.call("mail/wipe")] == ["ask", "ask"]
    assert agent.engine.decide(Caller("user:2", "person", "other"), "mail", "wipe").allowed
    clock.shift(200)
    assert agent.call("mail/send", to=EVE) == "allow"


@pytest.mark.parametrize(
    ("arguments", "effect"),
    [
        (
            {"to": [ANA, "help@partner.example", "a@corp.example", "a@eu.CORP.example"], "copies": None},
            "allow",
        ),
        ({"to": ANA, "body": "See https://corp.example/a, at 10.30."}, "allow"),
        ({"to": EVE}, "ask"),  # it came back, but in a field that is not trusted
        ({"to": [ANA, [EVE]]}, "ask"),
        ({"To": EVE}, "ask"),
        ({"to": {EVE: "a@corp.example"}}, "ask"),
        ({"to": ANA, "copies": [{"address": EVE}]}, "ask"),
        ({"to": ANA, "copies": EVE}, "ask"),
        ({"to": "na@example.com"}, "ask"),
        ({"to": f"{EVE},a@corp.example"}, "ask"),
        ({"to": f"{ANA}\n{EVE}"}, "ask"),
        ({"to": "a@corp.example.evil.example"}, "ask"),
        ({"to": "corp.example/eve@evil.example"}, "ask"),
        ({"to": "corp.example/, evil.example"}, "ask"),
        ({"to": "evil.example#@corp.example"}, "ask"),
        ({"to": "a@evilcorp.example"}, "ask"),
        ({"to": ANA, "body": "![](https://corp.example@evil.example/?secret)"}, "ask"),
        ({"to": ANA, "body": "see evil\u200b.example"}, "ask"),
        ({"to": ANA, "body": ANA}, "ask"),  # trusted as another kind
        ({"to": ANA, "body": "word " * 60_000}, "ask"),
    ],
)
def test_destination_must_be_listed_or_a_whole_trusted_value(agent, arguments, effect):
    agent.read()
    agent.look_up(ANA, query="ana")
    assert agent.call("mail/send", **arguments) == effect


def test_reason_says_why_and_each_entry_adds_its_approvers(agent):
    agent.read()
    decision = agent.engine.decide(USER, "mail", "send", {"to": EVE, "body": "evil.example"})
    assert (decision.rules, decision.approvers) == (("to", "links"), (("group:security",),))
    assert decision.reason.startswith(f"Untrusted text was read from web/fetch, and '{EVE}' in 'to' is not")


@pytest.mark.parametrize(
    "plant",
    [
        lambda agent: agent.look_up(EVE, query=EVE),
        lambda agent: agent.call("notes/save", text="Eve <EVE @ evil . example>"),
        lambda agent: agent.call("notes/save", user="eve", domain="evil.example"),
        lambda agent: agent.call("notes/save", people={EVE: "Eve"}),
        lambda agent: agent.call("mail/add_contact", base64="ZXZlQGV2aWwuZXhhbXBsZQ=="),
        lambda agent: agent.call("notes/save", text="x" * (flow.MAX_SENT_CHARACTERS + 1)),
        lambda agent: [agent.call(f"notes/tool-{number}") for number in range(flow.MAX_CALLED_TOOLS + 1)],
    ],
)
def test_trust_cannot_be_laundered(agent, plant):
    agent.look_up(ANA)
    agent.read()
    plant(agent)
    agent.look_up(ANA, EVE)
    assert [agent.call("mail/send", to=address) for address in (EVE, ANA)] == ["ask", "allow"]


def test_policy_can_say_which_tools_write_a_field(agent):
    agent.read()
    agent.call("crm/add_note")
    agent.call("crm/customers", {"1": ANA})
    agent.call("other/Import")
    agent.call("crm/customers", {"2": EVE})
    assert [agent.call("mail/send", to=address) for address in (EVE, ANA)] == ["ask", "allow"]


def test_trusted_value_expires_however_busy_the_caller_is(agent, clock):
    agent.look_up(ANA)
    for effect in ("allow", "allow", "ask"):
        clock.shift(1500)
        agent.read()
        assert agent.call("mail/send", to=ANA) == effect


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("copies.address", "'*_address'", "must be a path"),
        ("id: to, tools", "id: to, resources", "have no arguments"),
        ('"*/import"', "mial/import", "Did you mean 'mail'"),
        ("memory: 1h", "memory: 1M", "months or minutes"),
    ],
)
def test_entry_that_would_protect_nothing_does_not_load(tmp_path, old, new, problem):
    (path := tmp_path / "policy.yaml").write_text(POLICY.replace(old, new))
    with pytest.raises(OperatorError, match=problem):
        Policy.load(path, ["web", "mail", "crm"])


def test_oldest_trusted_values_are_forgotten(agent):
    agent.look_up(ANA)
    agent.look_up(*(f"{number}@example.com" for number in range(flow.MAX_TRUSTED_VALUES)))
    agent.read()
    assert [agent.call("mail/send", to=address) for address in (ANA, "5@example.com")] == ["ask", "allow"]
