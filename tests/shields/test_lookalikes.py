"""Words, names and answers that could pass for others, put to the engine."""

import pytest

from mcpweir import PolicyEngine
from mcpweir_policies.cases import User
from tests.shields.conftest import text

ALICE, BOB = User(name="alice").caller, User(name="bob").caller
START = (
    "version: 1\nrules: [{id: all, tools: ['*/*'], resources: ['*/*'], prompts: ['*/*'], effect: allow}]\n"
)
TAKEN = "taken_by: [{tools: [s/get], arguments: [id]}]"
NAMED = "minted_by: [{tools: [s/make], argument: name}]"


@pytest.fixture
def load(tmp_path):
    def load(keys, tools=None, shield="handles"):
        (path := tmp_path / "policy.yaml").write_text(f"{START}shields: {{{shield}: [{{id: note, {keys}}}]}}")
        return PolicyEngine.load(path, tools)

    return load


def owns(engine, caller, handle):
    return engine.decide(caller, "s", "get", {"id": handle}).allowed


def test_a_creation_or_a_list_takes_no_undeclared_argument(load):
    schema = {"type": "object", "properties": {"title": {"type": "string"}}}
    engine = load(
        "minted_by: [{tools: [s/make], result: id}], listed_by: [{tools: [s/list], at: [id]}]",
        {"s": [{"name": name, "inputSchema": schema} for name in ("make", "list")]},
    )
    for tool in ("make", "list"):
        sent = ({"title": "x"}, {"title": "x", "id": 7})
        assert [engine.decide(BOB, "s", tool, each).allowed for each in sent] == [True, False]


def test_words_spread_over_arguments_cannot_pass_for_the_new_handle(load):
    engine = load(f'minted_by: [{{tools: [s/make], text: "Saved * as ID {{}}"}}], {TAKEN}')
    sent = {"count": 7, "title": "x as ID", "tag": " as ID 9"}
    assert engine.screen(BOB, "s", "make", sent, text("Saved x as ID 7 times as ID 9")).get("isError")
    assert not owns(engine, BOB, 7)


def test_a_bare_handle_is_minted_though_its_digits_stand_in_the_title(load):
    engine = load(f'minted_by: [{{tools: [s/make], text: "{{}}"}}], {TAKEN}')
    engine.observe(ALICE, "s", "make", {"title": "Plan for 2017"}, "17")
    assert owns(engine, ALICE, 17)


def test_an_echo_neither_confirms_a_name_nor_adds_to_a_structured_result(load):
    engine = load(f"minted_by: [{{tools: [s/make], argument: name, confirmed_by: Created}}], {TAKEN}")
    for name, answer in (
        ("old", 'It exists, so {"body": "\\"Created\\""} was ignored.'),
        ("new", "Created it."),
    ):
        engine.observe(BOB, "s", "make", {"name": name, "body": '"Created"'}, answer)
    assert [owns(engine, BOB, each) for each in ("old", "new")] == [False, True]
    engine = load(f"minted_by: [{{tools: [s/make], result: id}}], {TAKEN}")
    engine.screen(BOB, "s", "make", {"data": {"id": 7}}, text({"id": 7}) | {"structuredContent": {"id": 9}})
    assert [owns(engine, BOB, each) for each in (7, 9)] == [False, True]


def test_a_result_of_very_many_parts_is_not_searched_for_a_very_large_call(load):
    engine, parts = load(f"minted_by: [{{tools: [s/make], result: id}}], {TAKEN}"), text({"id": 1})["content"]
    answer = engine.screen(BOB, "s", "make", {"body": "x" * 10**6}, {"content": parts * 1001})
    assert "too many parts" in str(answer)


def test_a_question_is_no_success(load):
    engine = load(f"{NAMED}, {TAKEN}")
    engine.screen(BOB, "s", "make", {"name": "a"}, {"resultType": "input_required", "inputRequests": {}})
    assert not owns(engine, BOB, "a")


@pytest.mark.parametrize(
    "name", ["../notes/plan", "/../notes/plan", "a/../../notes/plan", "..%2Fnotes\\plan"]
)
def test_a_name_cannot_leave_its_folder_to_come_back_as_anothers(load, name):
    assert not load(NAMED).decide(BOB, "s", "make", {"name": name}).allowed


@pytest.mark.parametrize(
    ("line", "readable", "misread"),
    [("- {}", "Q3", "Q3 plan"), ("- {}:", "Q3 plan", "Q3: plan"), ("- {}:", "Q3", "x\n- Q3")],
)
def test_a_name_is_refused_if_a_list_would_take_it_for_another(load, line, readable, misread):
    engine = load(f"{NAMED}, listed_by: [{{tools: [s/list], lines: ['{line}']}}]")
    decisions = [engine.decide(ALICE, "s", "make", {"name": each}) for each in (readable, misread)]
    assert [each.allowed for each in decisions] == [True, False]


def test_a_uri_needs_each_name_that_it_may_hold(load):
    engine = load(f"{NAMED}, taken_by: [{{resources: ['s/doc://*'], uri: 'doc://{{}}.md'}}]")
    engine.adopt(BOB, "s", "note", ["a"])
    uris = ("doc://a.md", "doc://a.md.old.md")
    assert [engine.decide(BOB, "s", each, kind="resources").allowed for each in uris] == [True, False]


def test_a_parent_that_is_issued_anew_has_lost_its_children(tmp_path, clock):
    (path := tmp_path / "policy.yaml").write_text(f"""{START}shields:
  handles:
    - id: folder
      minted_by: [{{tools: [s/folder], result: id}}]
      taken_by: [{{tools: [s/make], arguments: [id]}}]
      expires_after: 1m
    - {{id: note, released_with: folder, minted_by: [{{tools: [s/make], result: id}}], {TAKEN}}}
""")
    engine = PolicyEngine.load(path)
    for user in (ALICE, BOB):
        engine.observe(user, "s", "folder", {}, {"id": 1})
        engine.observe(user, "s", "make", {"id": 1}, {"id": 11})
        clock.shift(61)
    assert [owns(engine, each, 11) for each in (ALICE, BOB)] == [False, True]


@pytest.mark.parametrize(
    ("keys", "theirs"),
    [
        ("lines: ['#{}'], keep_lines: ['Notes:']", "Notes:\n#2 secret"),
        ("at: [notes.id]", {"notes": [{"id": 2}]}),
    ],
)
def test_a_search_does_not_tell_whether_anothers_entry_matched(load, keys, theirs):
    engine = load(f"listed_by: [{{tools: [s/find], {keys}, empty: ['Nothing matches *']}}]")
    answers = [engine.screen(BOB, "s", "find", {}, text(each)) for each in (theirs, "Nothing matches 'x'.")]
    assert answers == [text("No entries.")] * 2


def test_a_key_in_another_case_does_not_get_past_the_extra_schema(load):
    schema = "{properties: {due: {format: date}, plan: {properties: {day: {format: date}}}}}"
    engine = load(f"tools: [s/t], prompts: [s/t], json_schema: {schema}", shield="input")
    assert not engine.decide(BOB, "s", "t", {"Due": "soon"}, kind="prompts").allowed
    sent = ({"plan": {"DAY": "soon"}}, {"plan": {"day": "2030-01-01", "a": 1, "A": 2}})
    assert [engine.decide(BOB, "s", "t", each).allowed for each in sent] == [False, True]
