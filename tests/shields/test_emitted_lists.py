"""What an emitted policy lets through beside the caller's own entries."""

import itertools
import json

from mcpweir import PolicyEngine
from mcpweir_policies.cases import User
from tests.fuzz.campaigns import USERS, fuzz
from tests.shields.conftest import text
from tests.support.raw_client import text_of
from tests.support.tiny_server import Tiny

BOB = User(name="bob").caller


def deals(show):
    """It has a row from before the campaign, and lists everyone's."""
    tiny, rows, numbers = Tiny(USERS), {"d-1": ("Payroll", 9000)}, itertools.count(2)

    @tiny.tool()
    def add_deal(title, amount: int):
        rows[key := f"d-{next(numbers)}"] = title, amount
        return {"deal_id": key}

    @tiny.tool()
    def get_deal(deal_id):
        return rows[deal_id][0]

    @tiny.tool()
    def delete_deal(deal_id):
        return {"deleted": bool(rows.pop(deal_id))}

    @tiny.tool()
    def list_deals():
        return show(rows)

    @tiny.tool()
    def search_deals(query):
        return show({key: row for key, row in rows.items() if query in row[0]})

    return tiny


def emitted(tiny, folder, check="state-leak"):
    fuzz(tiny, check, emit_policy=(path := folder / "policy.yaml"))
    return PolicyEngine.load(path), path.read_text()


def test_older_rows_are_no_heading_and_a_search_tells_nothing_of_them(tmp_path):
    def show(rows):
        lines = [f"[{key}] {title}\n  worth {amount}" for key, (title, amount) in rows.items()]
        return "\n".join(["Deals:", *lines]) if rows else "Nothing matches."

    engine, policy = emitted(deals(show), tmp_path)
    assert ("Payroll" in policy, "9000" in policy) == (False, False)
    engine.adopt(BOB, "s", "deal", ["d-2"])
    old = {"d-1": ("Payroll", 9000)}
    seen = [
        text_of(engine.screen(BOB, "s", "search_deals", {"query": "a"}, text(show(rows))))
        for rows in ({}, old, old | {"d-2": ("Tea", 3)})
    ]
    assert seen == ["No entries.", "No entries.", "Deals:\n[d-2] Tea\n  worth 3"]


def test_figures_and_words_from_everyones_entries_are_not_kept(tmp_path):
    def show(rows):
        listed = [{"deal_id": key, "title": title, "amount": amount} for key, (title, amount) in rows.items()]
        summary = {
            "sum": sum(each["amount"] for each in listed),
            "oldest": listed[0]["title"] if listed else "",
        }
        return {"deals": listed, **summary, "status": "ok", "version": 41, "page": 1, "has_more": False}

    engine, _ = emitted(deals(show), tmp_path)
    answer = engine.screen(BOB, "s", "list_deals", {}, text(show({"d-1": ("Payroll", 9000)})))
    assert json.loads(text_of(answer)) == show({})


def test_a_whole_number_in_a_text_is_held_to_that_form(tmp_path):
    tiny, rows = Tiny(), {}

    @tiny.tool()
    def add_row(text, rank):
        key = f"row-{len(tiny.calls)}"
        rows[key] = {"id": key, "text": text, "rank": rank}
        return {"id": key}

    @tiny.tool()
    def delete_row(id):
        return {"deleted": bool(rows.pop(id))}

    @tiny.tool()
    def list_rows():
        return sorted(rows.values(), key=lambda each: int(each["rank"]))

    engine, _ = emitted(tiny, tmp_path, "state-poisoned")
    decisions = [engine.decide(BOB, "s", "add_row", {"text": "a", "rank": each}) for each in ("3", "1.5")]
    assert [each.allowed for each in decisions] == [True, False]
