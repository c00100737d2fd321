"""Owned handles and tighter input, in both eras of the client and of the server."""

import itertools
import json
import threading

import jsonschema_rs
import pytest
from sqlalchemy import select

from mcpweir_core.errors import OperatorError
from mcpweir_core.storage.schema import handles
from tests.shields.conftest import OPEN, new_id, text
from tests.support.raw_client import ERAS, text_of
from tests.support.recording import Events, result
from tests.support.servers import eventually

UNKNOWN = "No such note was found."
TASK = {"status": "working", "createdAt": "t", "lastUpdatedAt": "t"}
QUESTION = {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": OPEN}}

in_all_eras = pytest.mark.parametrize("eras", list(itertools.product(ERAS, ERAS)), ids="-to-".join)


def reaches(client, upstream, tool, **arguments):
    upstream.reset()
    answer = client.call(tool, **arguments)
    assert bool(upstream.calls) != bool(answer.get("isError"))
    return bool(upstream.calls)


@in_all_eras
def test_only_the_maker_can_use_a_handle_whichever_copy_gave_it(alice, bob, upstream):
    for shape in (
        lambda handle: {"content": [], "structuredContent": {"id": handle}},
        lambda handle: text({"id": handle}),
        lambda handle: text(f"Created note {handle}."),
    ):
        upstream.answer = result(**shape(handle := new_id()))
        alice.call("create")
        assert reaches(alice, upstream, "get", id=handle)
        assert not reaches(bob, upstream, "get", id=handle)
        assert bob.call("get", id=handle) == bob.call("get", id=new_id())
    assert text_of(bob.call("get", id=handle)) == UNKNOWN


def test_no_other_spelling_or_place_gets_around_the_check(alice, bob, upstream, make):
    number, own = make(alice, 4711), make(bob)
    assert all(reaches(alice, upstream, "get", id=each) for each in (number, "4711", 4711.0))
    for each in (
        4711,
        "4711",
        4711.0,
        " 4711",
        "04711",
        "4711\n",
        "\uff14711",
        [4711],
        {"$eq": 4711},
        "",
        True,
    ):
        assert not reaches(bob, upstream, "get", id=each), each
    assert not reaches(bob, upstream, "get", id=own.upper())
    assert not reaches(bob, upstream, "get", id=own, ID=number)
    assert reaches(bob, upstream, "link", links=[{"to": own}, {"to": [own]}], weights={own: 1})
    assert not reaches(bob, upstream, "link", links=[{"to": own}, {"to": [own, number]}])
    assert not reaches(bob, upstream, "link", links=json.dumps([{"to": number}]))
    assert not reaches(bob, upstream, "link", weights={own: 1, "4711": 1})


def test_nobody_is_asked_to_approve_a_call_with_a_foreign_handle(alice, bob, make):
    assert text_of(bob.call("link", links=[{"to": make(alice)}], careful=True)) == UNKNOWN


def test_nothing_but_a_successful_creation_mints_and_never_over_an_owner(alice, bob, upstream, make):
    handle, failed, read = make(alice), new_id(), new_id()
    upstream.answer = result(**text({"id": handle, "title": "private words"}))
    answer = bob.call("create")
    assert (answer["isError"], "private" in str(answer), handle in str(answer)) == (True, False, False)
    upstream.answer = result(**text({"id": failed}), isError=True)
    bob.call("create")
    upstream.answer = result(**text({"id": read}))
    bob.call("get")
    assert [reaches(bob, upstream, "get", id=each) for each in (handle, failed, read)] == [False] * 3
    assert reaches(alice, upstream, "get", id=handle)


def test_deletion_releases_a_handle_for_its_next_owner_but_a_failed_one_does_not(alice, bob, upstream, make):
    handle = make(alice)
    assert not reaches(bob, upstream, "delete", id=handle)
    upstream.answer = result(**text("It is locked."))
    alice.call("delete", id=handle)
    upstream.answer = result(**text({"id": handle}))
    assert bob.call("create")["isError"]
    upstream.answer = result(**text("Deleted."))
    assert text_of(alice.call("delete", id=handle)) == "Deleted."
    assert not reaches(alice, upstream, "get", id=handle)
    make(bob, handle)
    assert [reaches(each, upstream, "get", id=handle) for each in (alice, bob)] == [False, True]


def test_a_chosen_name_is_neither_taken_over_nor_gained_by_naming_an_old_object(alice, bob, upstream):
    def put(client, name, created):
        upstream.reset()
        upstream.answer = result(**text([{"name": name}] * created))
        client.call("put", pages=[{"name": name}])
        return bool(upstream.calls)

    assert put(alice, "Café/plan", created=True)
    for name in ("Café/plan", "cafe/PLAN ", "x/../Café/plan", "Caf%C3%A9//plan", "Café/pl\u200ban"):
        assert not put(bob, name, created=True), name
    assert put(bob, "was there", created=False)
    assert [reaches(bob, upstream, "open", name=each) for each in ("Café/plan", "was there")] == [
        False,
        False,
    ]
    assert put(alice, "was there", created=False)  # so Bob's claim has not stayed
    assert reaches(alice, upstream, "drop", name="Café/plan")
    assert put(bob, "Café/plan", created=True)
    assert [reaches(each, upstream, "open", name="Café/plan") for each in (alice, bob)] == [False, True]


@in_all_eras
def test_a_list_holds_only_own_entries_in_every_copy(alice, bob, upstream, make):
    own = {"id": make(bob), "title": "mine"}
    notes = [
        {"id": make(alice), "title": "secret"},
        own,
        {"id": "old", "title": "secret"},
        {"title": "secret"},
    ]
    found = {"notes": notes, "total": 4, "cursor": "next", "summary": "secret"}
    expected = {"notes": [own], "total": 1, "cursor": "next", "summary": ""}
    link = {"type": "resource_link", "uri": "note://x", "name": "secret"}
    log = {"method": "notifications/message", "params": {"level": "emergency", "data": "secret"}}
    for shown in (
        text(found),
        text(f"Found 4, such as secret:\n{json.dumps(found)}"),
        text(found) | {"structuredContent": {"result": json.dumps(found)}},
        {
            "content": [link, *text("secret")["content"]],
            "structuredContent": found,
            "_meta": {"a/b": "secret"},
        },
    ):
        upstream.answer = Events(log, {"result": shown})
        with bob.stream(bob.body("tools/call", name="search")) as messages:
            *_, last = seen = list(messages)
        assert "secret" not in str(seen)
        assert json.loads(text_of(last["result"])) == expected
    assert last["result"]["structuredContent"] == expected
    for unreadable in (
        {"result": text("1. secret")},
        {"error": {"code": 1, "message": "secret", "data": "secret"}},
    ):
        upstream.answer = Events(unreadable)
        answer = str(bob.call("search"))
        assert ("withheld" in answer, "secret" in answer) == (True, False)


@in_all_eras
def test_resources_and_prompts_take_handles_too(alice, bob, upstream, make):
    theirs, own = make(alice), make(bob)
    refusals = [
        bob.request("resources/read", uri=uri)["error"]["message"]
        for uri in (f"note://{theirs}", "note://x", f"NOTE://{theirs}", f"note://{own}/../{theirs}")
    ]
    refusals.append(bob.request("prompts/get", name="review", arguments={"id": theirs})["error"]["message"])
    assert (set(refusals), upstream.calls) == ({UNKNOWN}, [])
    listed = [{"uri": uri, "name": "n", "text": "t"} for uri in (f"note://{theirs}", f"note://{own}")]
    upstream.answer = result(
        resources=listed, contents=listed, completion={"values": [theirs, own], "total": 2}
    )
    assert bob.request("resources/list", cursor="")["result"]["resources"] == listed[1:]
    assert bob.request("resources/read", uri=f"note://{own}")["result"]["contents"] == listed[1:]
    for ref in ({"type": "ref/resource", "uri": "note://{id}"}, {"type": "ref/prompt", "name": "review"}):
        answer = bob.request("completion/complete", ref=ref, argument={"name": "id", "value": ""})
        assert answer["result"]["completion"] == {"values": [own]}


def test_a_subscription_covers_only_own_resources(alice, bob, upstream, make):
    uris = [f"note://{make(each)}" for each in (alice, bob)]
    updates = [{"method": "notifications/resources/updated", "params": {"uri": uri}} for uri in uris]
    upstream.answer = Events(*updates, {"result": {}})
    with bob.stream(
        bob.body("subscriptions/listen", notifications={"resourceSubscriptions": uris})
    ) as messages:
        assert [each["params"]["uri"] for each in messages if "method" in each] == uris[1:]
    assert upstream.calls[0]["notifications"] == {"resourceSubscriptions": uris[1:]}


def as_task(upstream, outcome):
    task = TASK | {"taskId": new_id()}

    def answer(request):
        is_call = request["method"] == "tools/call"
        fields = {"resultType": "task"} if is_call else {"status": "completed", "result": outcome}
        return result(**task | fields | {"statusMessage": "secret"})(request)

    upstream.answer = answer


def through_task(client, tool, **arguments):
    answer = client.call(tool, **arguments)
    if client.era == "legacy":
        return answer, None
    assert answer["resultType"] == "task"
    return client.request("tasks/get", taskId=answer["taskId"])["result"]["result"], answer["taskId"]


@pytest.mark.parametrize("eras", [(era, "modern") for era in ERAS])
def test_results_of_tasks_and_of_later_rounds_are_shielded(alice, bob, upstream, make):
    as_task(upstream, text({"id": (by_task := new_id())}))
    through_task(alice, "create")
    asked = result(resultType="input_required", inputRequests={"q": QUESTION}, requestState="s")
    made = result(**text({"id": (by_round := new_id())}))
    upstream.answer = lambda request: (made if "requestState" in request["params"] else asked)(request)
    alice.call("create", lambda _: {"action": "accept"})
    for handle in (by_task, by_round):
        assert [reaches(each, upstream, "get", id=handle) for each in (alice, bob)] == [True, False]
    own = {"id": make(bob)}
    as_task(upstream, text({"notes": [{"id": by_task, "title": "secret"}, own]}))
    assert json.loads(text_of(through_task(bob, "search")[0])) == {"notes": [own]}


def test_a_task_changes_owners_once_even_if_its_client_never_asks(alice, upstream):
    as_task(upstream, made := text({"id": (handle := new_id())}))
    _, task_id = through_task(alice, "create")
    as_task(upstream, text("Deleted."))
    alice.call("delete", id=handle)
    eventually(lambda: alice.call("get", id=handle).get("isError"))
    as_task(upstream, made)
    assert alice.request("tasks/get", taskId=task_id)["result"]["result"] == made
    assert not reaches(alice, upstream, "get", id=handle)


@pytest.mark.parametrize("eras", [("modern", "legacy")])
def test_an_older_server_keeps_its_turn_while_it_asks(alice, bob, upstream):
    answered = threading.Event()
    upstream.answer = Events({"id": 1, **QUESTION}, answered, {"result": text("Written.")})
    question = alice.call("write")
    assert "busy" in text_of(bob.call("write"))
    answered.set()
    answers = {key: {"action": "accept"} for key in question["inputRequests"]}
    retry = {"requestState": question["requestState"], "inputResponses": answers}
    assert text_of(alice.request("tools/call", name="write", arguments={}, **retry)["result"]) == "Written."
    assert reaches(bob, upstream, "write")


def test_sharing_within_a_group_and_expiry(connect, alice, upstream, make, clock):
    carol, dave = connect("carol"), connect("dave")
    assert [reaches(each, upstream, "get", id=make(carol)) for each in (dave, alice)] == [True, False]
    assert not reaches(dave, upstream, "get", id=make(alice))
    upstream.answer = result(**text({"id": "lease-1"}))
    alice.call("lease")
    assert reaches(alice, upstream, "get", lease="lease-1")
    clock.shift(61)
    assert not reaches(alice, upstream, "get", lease="lease-1")


def test_existing_handles_can_be_adopted_and_stay_out_of_the_log_and_the_database(weir, connect, upstream):
    alice, bob, dave, old = connect("alice"), connect("bob"), connect("dave"), new_id()
    to_alice, to_bob = (f"--client={weir.users[name]['client_id']}" for name in ("alice", "bob"))
    assert not reaches(alice, upstream, "get", id=old)
    weir.command("handles", "adopt", "modern", "note", "-", to_alice, "--group=team", stdin=f"{old}\n")
    assert [reaches(each, upstream, "get", id=old) for each in (alice, dave, bob)] == [True, True, False]
    with pytest.raises(OperatorError, match="Someone else owns"):
        weir.command("handles", "adopt", "modern", "note", old, to_bob)
    weir.command("handles", "adopt", "modern", "note", old, to_bob, "--take-over")
    assert [reaches(each, upstream, "get", id=old) for each in (alice, dave, bob)] == [False, False, True]
    with weir.store() as store, store.database.connection() as connection:
        stored = str(connection.execute(select(handles)).all())
    assert old not in stored + weir.command("log", "show", "--format=json")
    assert {"note"} <= {each["kind"] for each in weir.command("handles", "list", "--format", "json")}
    weir.command("handles", "release", "modern", "note", old)
    assert not reaches(bob, upstream, "get", id=old)


@in_all_eras
def test_tighter_input_is_enforced(alice, upstream):
    assert reaches(alice, upstream, "plan", due="2030-01-31", data=[[1]])
    for wrong in (
        {},
        {"due": "tomorrow"},
        {"due": "2030-02-30"},
        {"due": "2030-01-31", "data": "x" * 200},
        {"due": "2030-01-31", "data": [[[1]]]},
        {"due": "2030-01-31", "data": "[[[1]]]"},
    ):
        assert not reaches(alice, upstream, "plan", **wrong), wrong
    assert "'real-dates': Invalid arguments: due" in text_of(alice.call("plan", due="tomorrow"))


def test_tighter_input_is_listed_and_leaves_pins_as_they_are(weir, alice, upstream):
    weir.pin()
    (shown,) = (each for each in alice.request("tools/list")["result"]["tools"] if each["name"] == "plan")
    validator = jsonschema_rs.validator_for(shown["inputSchema"], validate_formats=True, offline=True)
    assert [validator.is_valid(each) for each in ({"due": "2030-01-31"}, {"due": "x"}, {"due": 1}, {})] == [
        True
    ] + [False] * 3
    assert "allOf" not in shown["inputSchema"]
    assert "200 bytes" in shown["inputSchema"]["description"]
    assert reaches(alice, upstream, "plan", due="2030-01-31")
    assert "format" not in weir.config_path.with_name("mcpweir.lock").read_text()
