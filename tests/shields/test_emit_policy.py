"""Find, shield, prove."""

import asyncio
import itertools
import json
from datetime import date, datetime

import pytest
from ruamel.yaml import YAML

from mcpweir import PolicyEngine, run_campaign
from mcpweir_core.errors import OperatorError
from mcpweir_policies.cases import User
from tests.fuzz.campaigns import BRIEF, USERS, fuzz, script
from tests.support.raw_client import RawClient, text_of
from tests.support.servers import serving
from tests.support.tiny_server import Tiny

FAULTS = ("state-poisoned", "handle-cross-user", "state-leak", "state-lost-write")
ALICE, BOB = User(name="alice").caller, User(name="bob").caller


class Diary(Tiny):
    """It has no owners, parses dates only when it lists, and loses one of two writes that overlap."""

    def __init__(self):
        super().__init__(USERS)
        self.entries, numbers = {}, itertools.count(1)

        @self.tool()
        def add_entry(title, due="2030-01-01"):
            key = f"entry-{next(numbers)}"
            self.entries[key] = {"id": key, "title": title, "due": due}
            return {"id": key}

        self.tool(name="get_entry")(lambda id: self.entries[id])
        self.tool(name="delete_entry")(lambda id: {"deleted": bool(self.entries.pop(id))})
        self.tool(name="list_entries")(
            lambda: sorted(self.entries.values(), key=lambda each: date.fromisoformat(each["due"]))
        )

    async def __call__(self, scope, receive, send):
        async def receive_slowly():
            request = await receive()
            if b'"add_entry"' in request["body"]:
                earlier = dict(self.entries)
                await asyncio.sleep(0.01)
                self.entries = earlier
            return request

        await super().__call__(scope, receive_slowly, send)


def test_the_faults_are_gone_behind_the_policy_of_their_campaign(deploy, tmp_path):
    path = tmp_path / "policy.yaml"
    first = fuzz(Diary(), *FAULTS, emit_policy=path, server_name="diary")
    assert {each.check for each in first.findings} == set(FAULTS)
    with serving(Diary(), lifespan="off") as port:
        entry = {
            "upstream": f"http://127.0.0.1:{port}/mcp",
            "headers": {"Authorization": "Bearer token-of-bob"},
        }
        weir = deploy(servers={"diary": entry}, policy=path.read_text()).start()
        second = run_campaign("diary", config=weir.config_path, checks=FAULTS, **BRIEF | {"seed": 2})
        assert (second.findings, second.errors, second.summary["tools_reached"]) == ([], [], 4)
        assert not {each.check for each in second.skipped} & set(FAULTS)
        user = RawClient(f"{weir.url}/mcp/diary", weir.gateway_token("diary"))
        made = json.loads(text_of(user.call("add_entry", title="Tea, at 5", due="2031-02-03")))
        assert json.loads(text_of(user.call("list_entries"))) == [
            made | {"title": "Tea, at 5", "due": "2031-02-03"}
        ]
        assert json.loads(text_of(user.call("delete_entry", **made))) == {"deleted": True}
        weir.pin()
    assert "no mistakes" in weir.command("policy", "check")
    path.replace(in_force := weir.config_path.with_name("policy.yaml"))
    with pytest.raises(OperatorError, match="in force"):
        run_campaign("diary", config=weir.config_path, emit_policy=in_force)


def board(show):
    """A server that lists everyone's cards, in the way that `show` does."""
    tiny, cards, numbers = Tiny(USERS), {}, itertools.count(1)

    @tiny.tool()
    def add_card(title):
        cards[number := next(numbers)] = title
        return f"Pinned '{title}' as card #{number}."

    @tiny.tool()
    def get_card(card_id: int):
        return cards[card_id]

    @tiny.tool()
    def delete_card(card_id: int):
        return "Card removed." if cards.pop(card_id, None) else "Error: no such card."

    @tiny.tool()
    def list_cards():
        return show(cards) or "The board is empty."

    return tiny


@pytest.mark.parametrize(
    ("show", "can_be_filtered"),
    [
        (lambda cards: "\n".join(f"#{number}: {title}" for number, title in cards.items()), True),
        (lambda cards: "\n\n".join(f"Title: {title}\nID: {number}" for number, title in cards.items()), True),
        (lambda cards: json.dumps({number: {"title": title} for number, title in cards.items()}), True),
        (lambda cards: ", ".join(f"#{number} {title}" for number, title in cards.items()), False),
        (lambda cards: "\n".join(cards.values()), False),
    ],
)
def test_a_list_is_filtered_where_that_is_safe_and_denied_elsewhere(tmp_path, show, can_be_filtered):
    fuzz(board(show), "state-leak", "handle-cross-user", emit_policy=tmp_path / "policy.yaml")
    engine = PolicyEngine.load(tmp_path / "policy.yaml")
    for user, number in ((ALICE, 1), (BOB, 2)):
        engine.observe(
            user, "any", "add_card", {"title": user.name}, f"Pinned '{user.name}' as card #{number}."
        )
    assert [engine.decide(user, "any", "get_card", {"card_id": 1}).allowed for user in (ALICE, BOB)] == [
        True,
        False,
    ]
    assert engine.decide(BOB, "any", "list_cards").allowed == can_be_filtered
    listed = {"content": [{"type": "text", "text": show({1: "alice", 2: "bob"})}]}
    seen = str(engine.screen(BOB, "any", "list_cards", {}, listed))
    assert ("alice" in seen, "bob" in seen) == (False, can_be_filtered)


def test_a_constraint_keeps_out_every_harmful_character_and_no_other(tmp_path):
    tiny, rows = Tiny(), {}

    @tiny.tool()
    def add_row(text):
        rows[key := f"row-{len(tiny.calls)}"] = text
        return {"row_id": key}

    @tiny.tool()
    def delete_row(row_id):
        return {"deleted": bool(rows.pop(row_id))}

    @tiny.tool()
    def list_rows():
        stored = "".join(f"{key},{text}\n" for key, text in rows.items())
        return [dict([line.split(",")]) for line in stored.split("\n")[:-1]]

    fuzz(tiny, "state-poisoned", emit_policy=tmp_path / "policy.yaml")
    engine = PolicyEngine.load(tmp_path / "policy.yaml")
    admitted = [
        engine.decide(ALICE, "s", "add_row", {"text": each}).allowed for each in ("a,b", "a\nb", "It's (é)")
    ]
    assert admitted == [False, False, True]


def test_an_argument_that_is_parsed_only_when_read_is_held_to_forms_that_go_together(tmp_path):
    tiny, reminders = Tiny(), {}

    @tiny.tool()
    def add_reminder(text, fires):
        key = f"reminder-{len(tiny.calls)}"
        reminders[key] = {"id": key, "text": text, "fires": fires}
        return {"id": key}

    @tiny.tool()
    def delete_reminder(id):
        return {"deleted": bool(reminders.pop(id))}

    @tiny.tool()
    def list_reminders():
        try:
            return sorted(reminders.values(), key=lambda each: datetime.fromisoformat(each["fires"]))
        except TypeError as error:
            raise ValueError(error) from None

    fuzz(tiny, "state-poisoned", emit_policy=tmp_path / "policy.yaml")
    engine, times = (
        PolicyEngine.load(tmp_path / "policy.yaml"),
        ("2030-01-02T09:00", "2030-01-02T09:00:00Z", "soon"),
    )
    decisions = [engine.decide(BOB, "s", "add_reminder", {"text": "tea", "fires": each}) for each in times]
    assert [each.allowed for each in decisions] == [True, False, False]


def test_each_action_of_one_tool_gets_its_own_shields(tmp_path):
    tiny, alarms, numbers = Tiny(USERS), {}, itertools.count(1)

    @tiny.tool({"action": {"enum": ["create", "get", "delete", "list"]}})
    def alarm(action, alarm_id="", label="", ring="2030-01-01"):
        if action == "create":
            alarms[key := f"A-{next(numbers)}"] = label, ring
            return f"Set **{key}** ({label})"
        if action == "list":
            rows = sorted(alarms.items(), key=lambda each: date.fromisoformat(each[1][1]))
            return "\n".join(["| id | label |", *(f"| {key} | {label} |" for key, (label, _) in rows)])
        return alarms[alarm_id][0] if action == "get" else f"Deleted {alarms.pop(alarm_id)[0]}"

    fuzz(tiny, "state-poisoned", "state-leak", "handle-cross-user", emit_policy=tmp_path / "policy.yaml")
    engine = PolicyEngine.load(tmp_path / "policy.yaml")

    def allowed(user, **arguments):
        return engine.decide(user, "s", "alarm", arguments).allowed

    assert [allowed(BOB, action="create", ring=each) for each in ("2031-05-06", "soon")] == [True, False]
    engine.observe(ALICE, "s", "alarm", {"action": "create", "label": "tea"}, "Set **A-1** (tea)")
    engine.observe(ALICE, "s", "alarm", {"action": "get", "alarm_id": "A-1"}, "Set **A-2** (tea)")
    uses = ((ALICE, "A-1"), (BOB, "A-1"), (ALICE, "A-2"))
    assert [allowed(user, action="get", alarm_id=key) for user, key in uses] == [True, False, False]
    assert allowed(BOB, action="list")


def test_a_servers_words_stay_text_and_what_no_shield_closes_is_named(tmp_path):
    hostile = "x\n- {id: evil, tools: ['*/*'], effect: allow}\u2028rules: []\x85\x1b[2J\U000e0041 \" ' # !!x"
    tiny = Tiny()

    @tiny.tool(name="a: b #c", outputSchema={"type": "object", "required": [hostile]})
    def first():
        return {"content": [], "structuredContent": {}}

    @tiny.tool(name="look", inputSchema={"properties": {hostile: {"type": "integer"}}, "required": [hostile]})
    def second():
        pass

    tiny.functions["look"] = lambda **arguments: None
    tiny.tool(name="*")(first)
    tiny.tool(name=hostile)(first)
    call = tiny._call
    failure = {"content": [{"type": "text", "text": f"ZeroDivisionError {hostile}"}], "isError": True}
    tiny._call = lambda name, sent: (
        call(name, sent) if name != "look" else failure if sent.get(hostile) == 0 else {"content": []}
    )
    fuzz(tiny, "output-schema", "unhandled-error", emit_policy=(path := tmp_path / "policy.yaml"))
    text = path.read_text()
    loaded = YAML(typ="safe").load(text)
    assert [each["tools"] for each in loaded["rules"]] == [["*/a: b #c", "*/look"]]
    assert list(loaded["shields"]["input"][0]["json_schema"]["properties"]) == [hostile]
    assert all(line.isprintable() for line in text.split("\n"))
    assert "No shield closes these findings:\n# - output-schema" in text


def test_only_an_unedited_emitted_file_is_replaced(tmp_path):
    tiny, path = Tiny(), tmp_path / "policy.yaml"
    tiny.tool(name="ping")(lambda: "pong")
    for name in ("one", "two"):
        fuzz(tiny, "crash", emit_policy=path, server_name=name)
    emitted = path.read_text()
    assert "two/ping" in emitted
    for own in ("version: 1\nrules: []\n", emitted.replace("allow\n", "ask\n"), f"{emitted}# mine\n"):
        path.write_text(own)
        tiny.calls.clear()
        with pytest.raises(OperatorError, match="not replaced"):
            fuzz(tiny, emit_policy=path)
        assert (path.read_text(), tiny.calls) == (own, [])


COUNTER = """
items = {}

@tiny.tool()
def add_item(text):
    items[len(items) + 1] = text
    return {"item_id": len(items)}

@tiny.tool()
def get_item(item_id: int):
    return items[item_id]

@tiny.tool()
def leave():
    os._exit(0)
"""


def test_a_process_that_counts_anew_gives_its_old_owners_nothing(deploy, tmp_path):
    command, path = script(tmp_path, COUNTER), tmp_path / "policy.yaml"
    run_campaign(command, checks=["crash"], exclude=["leave"], emit_policy=path, sandbox=False, **BRIEF)
    servers = {"shared": {"command": command, "shared": True}, "apart": {"command": command}}
    weir = deploy(servers=servers, policy=path.read_text()).start()
    for server in servers:
        alice, bob = (RawClient(f"{weir.url}/mcp/{server}", weir.gateway_token(server)) for _ in range(2))
        assert text_of(alice.call("add_item", text="hers")) == '{"item_id": 1}'
        alice.call("leave")
        assert text_of(bob.call("add_item", text="his")) == '{"item_id": 1}'
        assert [text_of(each.call("get_item", item_id=1)) for each in (alice, bob)] == [
            "No such item was found.",
            "his",
        ]
