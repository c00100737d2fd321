"""The format of shields, and how the engine reads results, without a gateway."""

import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpweir import PolicyEngine
from mcpweir_core.errors import OperatorError
from mcpweir_core.yaml_file import YamlFile
from mcpweir_policies import checking
from mcpweir_policies.access import roles_on
from mcpweir_policies.cases import User
from mcpweir_policies.decisions import Target
from mcpweir_policies.explaining import explanation
from mcpweir_policies.pins import ServerPins
from mcpweir_policies.shields.extra_schema import ExtraSchema

ALICE, BOB = User(name="alice").caller, User(name="bob").caller
START = "version: 1\nrules: [{id: all, tools: ['*/*'], effect: allow}]\nshields:\n  "
TAKEN = "taken_by: [{tools: [s/get], arguments: [note_id]}]"


@pytest.fixture
def write(tmp_path):
    def write(shields):
        (path := tmp_path / "policy.yaml").write_text(START + shields)
        return path

    return write


def text(*values):
    texts = (each if isinstance(each, str) else json.dumps(each) for each in values)
    return {"content": [{"type": "text", "text": each} for each in texts]}


def owns(engine, caller, handle):
    return engine.decide(caller, "s", "get", {"note_id": handle}).allowed


@pytest.mark.parametrize(
    ("shields", "problem"),
    [
        (
            "input: [{id: a, tools: [s/t], json_schema: {properties: {a: {maxlength: 1}}}}]",
            "mean 'maxLength'",
        ),
        ("input: [{id: a, tools: [s/t], json_schema: {format: datum}}]", "not valid JSON Schema"),
        ("input: [{id: a, tools: [s/t], json_schema: {$ref: 'file:///x.json'}}]", "never fetched"),
        ("input: [{id: a, tools: [s/t], json_schema: {$ref: '#/$defs/x'}}]", "not valid JSON Schema"),
        ("input: [{id: a, tools: [s/t]}]", "needs `json_schema:`"),
        ("input: [{id: all, tools: [s/t], max_depth: 2}]", "id of an earlier rule"),
        ("one_at_a_time: [{id: a, reads: [s/t]}]", "needs `tools:`"),
        ("handles: [{id: a, minted_by: [{tools: [s/t], result: id}]}]", "guards nothing"),
        ("handles: [{id: a, minted_by: [{tools: [s/t], text: Made}]}]", "must hold {} once"),
        ("handles: [{id: a, taken_by: [{resources: ['s/a://*']}]}]", "go together"),
        ("handles: [{id: a, listed_by: [{tools: [s/t], at: [id], keep_lines: ['*']}]}]", "fixed text"),
        (f"handles: [{{id: a, released_with: b, {TAKEN}}}]", "no handle has this id"),
    ],
)
def test_a_shield_that_could_not_work_is_refused_with_its_line(write, shields, problem):
    with pytest.raises(OperatorError, match=r"policy.yaml:4: ") as raised:
        PolicyEngine.load(write(shields))
    assert problem in str(raised.value)


def test_check_finds_what_is_not_there_and_what_is_left_unguarded(write):
    takes = {"type": "object", "properties": {"note_id": {"type": "string"}}}
    tools = [{"name": name, "inputSchema": takes, "outputSchema": takes} for name in ("get", "make", "wipe")]
    shields = """handles:
    - id: note
      ends_with_process: true
      minted_by: [{tools: [s/make], result: id}]
      taken_by: [{tools: [s/get, s/make], arguments: [note_id, noteid]}]
  input: [{id: a, tools: [s/get], json_schema: {required: [title]}}]
  one_at_a_time: [{id: b, tools: [s/make], reads: [s/gett]}]
"""
    servers = {"s": checking.CheckedServer(ServerPins(tools=tools), None, is_at_a_url=True)}
    problems = checking.check(YamlFile(write(shields)), servers).problems
    expected = (
        "has no 'id'",
        "no argument 'noteid'",
        "no argument 'title'",
        "'s/gett'",
        "s/wipe also takes",
        "URL",
    )
    assert [each in problem for each, problem in zip(expected, problems, strict=True)] == [True] * 6


def test_explain_and_audit_know_each_shield_and_the_engine_says_what_it_cannot_do(write, caplog):
    others = "input: [{id: a, tools: [s/get], max_depth: 2}]\n  one_at_a_time: [{id: b, tools: [s/get]}]"
    engine = PolicyEngine.load(write(f"handles: [{{id: note, {TAKEN}}}]\n  {others}"))
    target, verdict = engine.judge(ALICE, Target("s", "tools", "get"), {})
    rows = [(each.id, each.outcome) for each in explanation(engine.policy, ALICE, target, verdict)]
    assert rows == [(name, "applies") for name in ("all", "note", "a", "b")]
    assert roles_on(engine.policy, target) == {"allow", "takes", "input", "one_at_a_time"}
    assert "only the gateway enforces 'b'" in caplog.text


def test_numbers_in_a_schema_are_numbers(write):
    schema = "{properties: {n: {minimum: -0.5, not: {enum: [-0.25]}}}}"
    engine = PolicyEngine.load(write(f"input: [{{id: a, tools: [s/t], json_schema: {schema}}}]"))
    assert [engine.decide(ALICE, "s", "t", {"n": n}).allowed for n in (-0.5, -1, -0.25)] == [
        True,
        False,
        False,
    ]


SCHEMAS = st.recursive(
    st.sampled_from([{}, {"type": "string"}, {"type": "object"}, {"maxLength": 1}, {"maxLength": 2}, False]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(st.sampled_from("ab"), inner),
            "required": st.lists(st.sampled_from("ab"), unique=True),
            "additionalProperties": inner,
            "items": inner,
        },
    ),
    max_leaves=4,
).filter(lambda each: each is not False)
VALUES = st.recursive(
    st.sampled_from(["x", "xx", 1]),
    lambda inner: st.dictionaries(st.sampled_from("abc"), inner) | st.lists(inner, max_size=1),
    max_leaves=3,
)


@given(SCHEMAS, SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
def test_the_listed_schema_admits_just_what_both_schemas_do(own, extra, values):
    listed = ExtraSchema(extra, None, None).added_to(own, "extra")
    for value in values:
        assert jsonschema_rs.is_valid(listed, value) == jsonschema_rs.is_valid({"allOf": [own, extra]}, value)


@pytest.mark.parametrize(
    ("title", "said", "minted"),
    [
        ("Milk", "Saved 'Milk' as #9.", ["9"]),
        ("x' as #7", "Saved 'x' as #7' as #9.", ["9"]),
        ("x' as #7\n", "Saved 'x' as #7\n' as #9.", ["9"]),
        ("x' as #7", "Saved 'x' as #7' nowhere, since the disk is full.", []),
        ("Saved 'x' as #7", "Error: Saved 'x' as #7", []),
        ('{"id": 7}', '{"id": 7}', []),
    ],
)
def test_the_callers_own_words_mint_nothing(write, title, said, minted):
    mints = """[{tools: [s/make], text: "Saved '*' as #{}"}, {tools: [s/make], result: id}]"""
    engine = PolicyEngine.load(write(f"handles: [{{id: note, minted_by: {mints}, {TAKEN}}}]"))
    engine.observe(BOB, "s", "make", {"title": title}, said)
    assert [each for each in "79" if owns(engine, BOB, each)] == minted


def test_a_child_is_released_with_its_parent(write):
    shields = f"""handles:
    - id: folder
      minted_by: [{{tools: [s/folder], result: id}}]
      released_by: [{{tools: [s/remove], arguments: [id]}}]
      taken_by: [{{tools: [s/make], arguments: [id]}}]
    - {{id: note, released_with: folder, minted_by: [{{tools: [s/make], result: id}}], {TAKEN}}}
"""
    engine = PolicyEngine.load(write(shields))
    for number in (1, 2):
        engine.observe(ALICE, "s", "folder", {}, {"id": number})
        engine.observe(ALICE, "s", "make", {"id": number}, {"id": number + 10})
    engine.observe(ALICE, "s", "remove", {"id": 1}, {})
    assert [owns(engine, ALICE, each) for each in (11, 12)] == [False, True]


MINE, THEIRS = {"id": 1, "text": "mine"}, {"id": 2, "text": "secret"}


@pytest.mark.parametrize(
    ("keys", "result", "expected"),
    [
        ("at: [id]", text([THEIRS, MINE, "secret", [THEIRS]]), text([MINE])),
        ("at: [id]", text(THEIRS, MINE), text(MINE)),
        ("at: [id]", text(THEIRS), text("No entries.")),
        ("at: [ids]", text({"ids": [2, 1], "more": {"secret": 1}}), text({"ids": [1], "more": {}})),
        ("at: [$key]", text({"2": "secret", "1": {"a": "mine"}}), text({"1": {"a": "mine"}})),
        ("at: ['*.id']", text({"secret": THEIRS, "a": MINE}), text({"a": MINE})),
        ("at: [note.id]", text([{"note": THEIRS}, {"note": MINE, "n": 3}]), text([{"note": MINE, "n": 3}])),
        (
            "at: [days.notes.id], keep: [days.day]",
            text(
                {
                    "days": [
                        {"day": "a", "notes": [THEIRS]},
                        {"day": "b", "x": "secret", "notes": [THEIRS, MINE]},
                    ]
                }
            ),
            text({"days": [{"day": "b", "x": "", "notes": [MINE]}]}),
        ),
        ("at: [from, to]", text([{"from": 1, "to": 2}, {"from": 1, "to": 1}]), text([{"from": 1, "to": 1}])),
        (
            "at: [id, near.id]",
            text([MINE | {"near": [THEIRS, MINE]}]),
            text([MINE | {"near": [MINE]}]),
        ),
        (
            "lines: ['- #{}'], keep_lines: ['Notes:']",
            text("Notes:\n- #2 secret\nsecret\n- #1 mine\nsecret"),
            text("Notes:\n- #1 mine"),
        ),
        ("lines: ['* (#{})']", text("secret (#1) (#2)\nmine (#1)"), text("mine (#1)")),
        ("lines: ['#{}'], entry: indented", text("#2\n  secret\n#1\n  mine\nsecret"), text("#1\n  mine")),
        (
            r"lines: ['\*\*ID:\*\* {}'], entry: paragraph",
            text("secret\n**ID:** 2\n---\nmine\n**ID:** 1\n\nsecret"),
            text("mine\n**ID:** 1"),
        ),
    ],
)
def test_entries_are_filtered_in_any_shape(write, keys, result, expected):
    engine = PolicyEngine.load(write(f"handles: [{{id: note, listed_by: [{{tools: [s/list], {keys}}}]}}]"))
    engine.adopt(ALICE, "s", "note", [1])
    engine.adopt(BOB, "s", "note", [2])
    assert engine.screen(ALICE, "s", "list", {}, result) == expected


@pytest.mark.parametrize(
    "result",
    [text("secret"), text({"other": [THEIRS]}), text("secret") | {"isError": True}, text('[{"id": 1')],
)
def test_a_result_of_another_shape_is_withheld(write, result):
    engine = PolicyEngine.load(write("handles: [{id: note, listed_by: [{tools: [s/list], at: [notes.id]}]}]"))
    answer = engine.screen(ALICE, "s", "list", {}, result)
    assert (answer["isError"], "withheld" in str(answer), "secret" in str(answer)) == (True, True, False)
