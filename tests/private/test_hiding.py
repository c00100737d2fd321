import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpweir_policies.private.values import Effort
from tests.private.engines import Engine

FOUND = {
    "EMAIL": [
        "ada@example.com",
        "a.b+tag@mail.example.co.uk",
        "o'brien@corp.local",
        "élodie@exämple.fr",
        "ada@xn--bcher-kva.xn--p1ai",
    ],
    "PHONE": [
        "+44 20 7946 0958",
        "+14155550123",
        "(415) 555-0123",
        "415.555.0123",
        "4155550123",
        "555-123-4567",
        "0044 20 7946 0958",
        "+1.2127365000",
        "+49 (0)30 901820",
        "+33\u00a01\u00a023\u00a045\u00a067\u00a089",
    ],
    "CARD": [
        "4111111111111111",
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "3782 822463 10005",
        "3782 8224 6310 005",
        "4111  1111  1111  1111",
    ],
    "ACCOUNT": ["GB82 WEST 1234 5698 7654 32", "DE89370400440532013000", "nl91abna0417164300"],
}


@pytest.mark.parametrize(
    ("label", "value"), [(label, each) for label, some in FOUND.items() for each in some]
)
def test_each_kind_is_found_in_any_surroundings_and_comes_back_exactly(label, value):
    engine = Engine()
    for around in ("{}", "Use {}.", "<{}>, OR NOT", "('{}')", "line\n{}\nline", "请联系{}谢谢", "x={}&y"):
        assert engine.data([around.format(value)]) == [around.format(f"[{label}_1]")]
    assert engine.real(f"[{label}_1]") == value


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-04T16:35:49.123456Z, 2027-01-04 16:35 and 04/01/2027",
        "1799080549 and 1799080549123",
        "192.168.100.200, 37.77492950, 0.4111111111111111 and 1,234,567.89",
        "4111 1111 1111 1112 and GB82 WEST 1234 5698 7654 33",
        "550e8400-e29b-41d4-a716-446655440000 and de89ab4155550123cd",
        "react@18.2.0, @ada and a@b",
        "logo@2x.png, pkg@1.0.0-beta.rc, ORD-2026-000123 and +40.712776 -74.005974",
        "[SECTION_1] and EMAIL_1",
    ],
)
def test_what_only_looks_alike_stays(text):
    assert Engine().text(text) == text


def test_neighbours_are_told_apart():
    text = "4111 1111 1111 1111 12/29, 5555555555554444 4012888888881881, +14155550123 +14155550124"
    assert Engine().text(text) == "[CARD_1] 12/29, [CARD_2] [CARD_3], [PHONE_1] [PHONE_2]"


def test_national_numbers_follow_the_regions_and_kinds_can_be_chosen():
    text = "020 7946 0958, ada@example.com"
    assert Engine(phone_regions=["de", "GB"]).text(text) == "[PHONE_1], [EMAIL_1]"
    assert Engine().text(text) == "020 7946 0958, [EMAIL_1]"
    assert Engine(hide=[{"tools": ["crm/*"], "detect": ["card"]}]).text(text) == text
    assert Engine().text(text, "wiki/find") == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r'{"a": "x\nada\u0040example.com"}', r'{"a": "x\n[EMAIL_1]"}'),
        (json.dumps(json.dumps({"a": "\tada@example.com"})), json.dumps(json.dumps({"a": "\t[EMAIL_1]"}))),
        ("https://crm.example/?to=ada%40example.com&a=%20", "https://crm.example/?to=[EMAIL_1]&a=%20"),
        ("&lt;ada&#64;example.com&gt;", "&lt;[EMAIL_1]&gt;"),
        ('{"a": "ada@example.com", "a": 1.10}', '{"a": "[EMAIL_1]", "a": 1.10}'),
    ],
)
def test_escapes_are_read_and_the_rest_keeps_its_spelling(text, shown):
    engine = Engine()
    assert (engine.text(text), engine.real("[EMAIL_1]")) == (shown, "ada@example.com")


def test_keys_and_numbers_are_hidden_too():
    value = {"ada@example.com": {"card": 4111111111111111, "phone": 4155550123, "count": 3, "ok": True}}
    assert Engine().data(value) == {
        "[EMAIL_1]": {"card": "[CARD_1]", "phone": "[PHONE_1]", "count": 3, "ok": True}
    }


def test_named_fields_at_any_depth_and_of_any_type():
    engine = Engine(["first_name", "customer.name", "address", "salary", "contact"])
    value = {
        "result": [
            {"customer": {"name": 'Ada "Countess" Løvelace', "FirstName": "Al"}, "product": {"name": "Loom"}}
        ],
        "address": {"lines": ["12 St James's Square", ""], "flat": None, "is_home": True},
        "salary": 1234.5,
        "contact": "ada@example.com",
        "note": 'Al earns 1234.5. Ask ADA "COUNTESS" LØVELACE, at ada@example.com.',
    }
    assert engine.data(value) == {
        "result": [
            {"customer": {"name": "[NAME_1]", "FirstName": "[FIRST_NAME_1]"}, "product": {"name": "Loom"}}
        ],
        "address": {"lines": ["[ADDRESS_1]", ""], "flat": None, "is_home": "[ADDRESS_2]"},
        "salary": "[SALARY_1]",
        "contact": "[EMAIL_1]",
        "note": "[FIRST_NAME_1] earns [SALARY_1]. Ask [NAME_2], at [EMAIL_1].",
    }
    assert engine.real(["[NAME_1]", "[SALARY_1]", "[ADDRESS_2]", "= [SALARY_1]"]) == [
        'Ada "Countess" Løvelace',
        1234.5,
        True,
        "= 1234.5",
    ]


@pytest.mark.parametrize(
    "around",
    [
        'Found 1: [{"id": 1, "name": "%s"}] in 6" of snow',
        '[{"name": "%s',
        "{'name': '%s', 'id': 1}",
        "Contact(name='%s', id=1)",
        "- Name: %s\n- File name: a.txt",
        "**Name:** %s | Role: none",
        "\tName: %s\n1. Role: none",
        "1. Name: %s",
        "> • Name: %s",
        "### Name: %s",
        "id=1 name='%s' role='none'",
        "id: 1, name: %s, role: none",
        json.dumps({"body": json.dumps({"name": "%s"})}),
        r'{"n\u0061me": "%s"}',
    ],
)
def test_named_fields_in_text(around):
    engine = Engine(["name"])
    assert (engine.text(around % "Ada Lovelace"), engine.real("[NAME_1]")) == (
        around % "[NAME_1]",
        "Ada Lovelace",
    )


@pytest.mark.parametrize(
    ("around", "value"),
    [
        ("Contact(name=%s, id=1)", "Name(first='Ada', last='Lovelace')"),
        ("name: %s\nid: 1", "{\n  first: 'Ada',\n  last: 'Lovelace'\n}"),
        ("Name: %s\nId: 1", 'Ada "Countess" Lovelace'),
        ('["Name: %s", "Id: 1"]', r"Ada \"Countess\" Lovelace"),
        ('{"a": "name: %s"}', r"{\"first\": \"Ada\"}"),
        ('{"a": "name: %s", "b": ")"}', "(Ada"),
        ("Name: %s\nId: 1", "(Ada"),
    ],
)
def test_a_field_in_text_is_hidden_to_its_end(around, value):
    assert Engine(["name"]).text(around % value) == around % "[NAME_1]"


def test_a_number_with_an_extension_or_in_thousands():
    engine = Engine(["salary"])
    engine.data({"salary": 125000})
    shown = engine.text("212-736-5000x204 earns $125,000.00, not 1,25000")
    assert shown == "[PHONE_1]x204 earns $[SALARY_2].00, not 1,25000"


def test_a_known_value_stays_hidden_when_its_receiver_gives_it_back_in_another_form():
    engine = Engine(["name"])
    engine.data({"name": "Ada Lovelace", "friend": {"name": "Will"}, "phone": "+44 20 7946 0958"})
    echoes = "ada_lovelace, Ada%20Lovelace, AdaLovelace, WILL, tel:442079460958, (020) 7946-0958"
    shown = engine.text(echoes, "mail/inbox")
    assert shown == "[NAME_3], [NAME_1], [NAME_4], [NAME_5], tel:[PHONE_2], ([PHONE_3]"
    assert engine.text("Will will, Willow", "mail/inbox") == "[NAME_2] will, Willow"
    assert engine.text("to will", "mail/send", to="[NAME_2]") == "to [NAME_6]"


def test_two_addresses_that_differ_by_a_dot_stay_two():
    engine = Engine()
    assert [engine.text(each) for each in ("a.b@example.com", "ab@example.com")] == ["[EMAIL_1]", "[EMAIL_2]"]
    assert engine.real("[EMAIL_2]") == "ab@example.com"


@pytest.mark.parametrize("tool", ["crm/find", "web/fetch"])
def test_a_servers_look_alike_redeems_nothing(tool):
    engine = Engine(["name"])
    engine.text("ada@example.com")
    shown = engine.text(r'Mail [EMAIL_1], "\u005bEMAIL_1]" and /%5BEMAIL_1%5D', tool)
    assert shown == 'Mail (EMAIL_1), "(EMAIL_1)" and /(EMAIL_1)' == engine.real(shown)
    assert engine.real(engine.data({"name": "[EMAIL_1]"})["name"]) == "[EMAIL_1]"


def test_binary_content_is_withheld_unless_it_is_text_or_allowed():
    def blob(data):
        return {"type": "resource", "resource": {"uri": "file:///a", "blob": base64.b64encode(data).decode()}}

    content = [
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        blob(b"\x89PNG"),
        blob(b"ada@example.com"),
    ]
    image, binary, text = Engine().result({"content": content})["content"]
    assert all("withheld" in each["text"] for each in (image, binary["resource"]))
    assert text == blob(b"[EMAIL_1]")
    allowed = Engine(hide=[{"tools": ["crm/*"], "allow_binary": True}]).result({"content": content})
    assert allowed["content"] == [*content[:2], text]


def test_a_contact_named_like_the_protocol_breaks_no_message():
    engine = Engine(["name"])
    engine.data([{"name": each} for each in ("text", "content", "complete", "type")])
    result = {"resultType": "complete", "content": [{"type": "text", "text": "Hello"}]}
    assert engine.result(result) == result


def test_what_cannot_be_searched_is_withheld(monkeypatch):
    deep = "ada@example.com"
    for _ in range(900):
        deep = {"a": [deep]}
    assert "nested too deeply" in Engine().result({"structuredContent": deep})["content"][0]["text"]
    assert "limit of 8 MiB" in Engine().text("a" * (9 << 20))
    monkeypatch.setattr(Effort, "LIMIT", 10)
    # Each of these costs the whole length of a value or of the text.
    for text in (json.dumps({"name": "abc" + "-" * 5000, "note": "ABC " * 5}), "name: (\n" * 5 + " " * 5000):
        assert "limit of 10 checks" in Engine(["name"]).text(text)
    assert "limit of 10 checks" in Engine().text(", ".join(f"+1415555{each:04}" for each in range(100)))


@settings(max_examples=150)
@given(st.text(st.sampled_from('ab @.\\"%:,{}[]&;1é\n') | st.characters(codec="utf-8"), min_size=1))
def test_any_name_is_hidden_in_valid_json_and_restored_exactly(name):
    engine = Engine(["name"], hide=[{"tools": ["crm/*"], "detect": [], "fields": ["name"]}])
    shown = json.loads(engine.text(json.dumps({"name": name})))
    assert [engine.real(each) for each in shown.values()] == [name] != [*shown.values()]
