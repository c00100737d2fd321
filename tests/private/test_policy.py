"""The section in the engine, in the schemas that clients see, and in the `policy` commands."""

import json

import jsonschema_rs
import pytest
from typer.testing import CliRunner

from mcpweir import PolicyEngine, cli
from mcpweir_core.errors import OperatorError
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_policies.private.schemas import widened
from tests.private.engines import ALICE, ALLOW, Engine

SEND = {
    "name": "send",
    "inputSchema": {"properties": {"to": {"type": "string"}, "count": {"type": "integer"}}},
}
FIND = {"name": "find", "inputSchema": {}, "outputSchema": {"properties": {"name": {"type": "string"}}}}


def policy_file(folder, **private):
    (path := folder / "policy.yaml").write_text(
        json.dumps({"version": 1, "rules": [ALLOW], "private": private})
    )
    return path


def mcpweir(*arguments):
    return CliRunner().invoke(cli.app, [*map(str, arguments)], catch_exceptions=False)


def test_values_go_back_only_to_listed_tools_and_arguments_and_their_owner():
    engine = Engine(restore=[{"tools": ["mail/send"], "arguments": ["value"]}])
    engine.text("ada@example.com")
    assert engine.real({"[EMAIL_1]": ["/%5BEMAIL_1%5D"]}) == {"ada@example.com": ["/ada%40example.com"]}
    assert engine.restore(ALICE, "web", "post", {"value": "[EMAIL_1]"}) == {"value": "[EMAIL_1]"}
    assert "only in 'value'" in engine.decide(ALICE, "mail", "send", {"body": "[EMAIL_1]"}).reason
    with pytest.raises(ValueError, match="not one of your placeholders"):
        engine.real("[EMAIL_1]", Caller("bob", "person", "bob"))
    engine.reset()
    assert not engine.decide(ALICE, "mail", "send", {"value": "[EMAIL_1]"}).allowed


@pytest.mark.parametrize("text", ["x[NAME_1]", "[NAME_1]1", "[NAME_1][NAME_1]", "[NAME_1]\u0301"])
def test_a_placeholder_cannot_be_joined_to_disguise_its_echo(text):
    engine = Engine(["name"])
    engine.data({"name": "Ada"})
    with pytest.raises(ValueError, match="must stand apart"):
        engine.real(text)


def test_a_value_takes_the_form_that_its_place_needs():
    engine = Engine(["name", "age", "code"], {"mail": [SEND]})
    engine.data({"name": 'A "B"', "age": 36, "code": "77"})
    assert json.loads(engine.real('{"a": "Hello\\n[NAME_1]"}')) == {"a": 'Hello\nA "B"'}
    assert engine.restore(ALICE, "mail", "send", {"to": "[AGE_1]", "count": "[CODE_1]"}) == {
        "to": "36",
        "count": 77,
    }
    engine.data({"name": "a" * 100_000})
    with pytest.raises(ValueError, match="limit of 4 MiB"):
        engine.real("[NAME_2] " * 50)


def test_a_condition_exempts_some_callers():
    engine = Engine(hide=[{"tools": ["crm/*"], "when": '!("support" in user.groups)'}])
    result, support = {"structuredContent": ["ada@example.com"]}, Caller("bob", "person", "bob", ("support",))
    assert engine.result(result, caller=support) == result != engine.result(result)


EMAIL = {"type": "string", "format": "email", "pattern": "@"}


@pytest.mark.parametrize(
    ("schema", "value", "wrong"),
    [
        (EMAIL | {"minLength": 12}, "ada@example.com", "ada"),
        ({"type": "integer", "minimum": 1}, 4111111111111111, "many"),
        ({"type": ["number", "null"], "enum": [4155550123, None]}, 4155550123, 1),
        ({"const": "ada@example.com"}, "ada@example.com", "other"),
        ({"oneOf": [EMAIL, {"type": "integer"}]}, "ada@example.com", []),
        ({"$ref": "#/$defs/address"}, "ada@example.com", 1),
        ({"propertyNames": EMAIL}, {"ada@example.com": 1}, {"ada": 1}),
        ({"patternProperties": {"@": {}}, "additionalProperties": False}, {"ada@example.com": 1}, {"ada": 1}),
        ({"type": "string", "not": {"pattern": "_"}}, "ada@example.com", 1),
    ],
)
def test_a_widened_schema_admits_the_placeholder_and_little_else(schema, value, wrong):
    whole = {"properties": {"a": schema}, "$defs": {"address": EMAIL}}
    narrow, wide = (
        jsonschema_rs.validator_for(each, validate_formats=True)
        for each in (whole, widened(whole, ["integer", "number"]))
    )
    shown = Engine().data({"a": value})
    assert (narrow.is_valid({"a": value}), narrow.is_valid(shown)) == (True, False)
    assert [wide.is_valid(each) for each in ({"a": value}, shown, {"a": wrong})] == [True, True, False]


@pytest.mark.parametrize(
    ("private", "message"),
    [
        ({"hide": [{"tools": ["a/*"], "when": "args.all"}]}, "only on the caller here, and not on `args`"),
        ({"hide": [{"tools": ["a/*"], "detect": []}]}, "hides nothing"),
        ({"hide": [{"tools": ["a/*"], "detect": ["emails"]}]}, "'email', 'phone', 'card' or 'account'"),
        ({"hide": [{"tools": ["a/*"], "fields": ["*"]}]}, "must name a key"),
        ({"hide": [{"tools": ["a/*"], "field": ["name"]}]}, "Did you mean 'fields'"),
        ({"hide": [{"tools": ["a/*"]}], "restore": [{"prompts": ["a/*"]}]}, "only to `tools:`"),
        ({"hide": [{"tools": ["a/*"]}], "phone_regions": ["UK"]}, "such as US or GB"),
        ({"restore": [{"tools": ["a/*"]}]}, "hide: is required"),
    ],
)
def test_mistakes_are_refused(tmp_path, private, message):
    with pytest.raises(OperatorError, match=f"policy.yaml:1: private.*{message}"):
        PolicyEngine.load(policy_file(tmp_path, **private))


def test_the_commands_know_the_section(tmp_path):
    (tools := tmp_path / "tools.json").write_text(json.dumps({"tools": [SEND, FIND]}))
    hide = [{"tools": ["crm/find"], "fields": ["Name", "nmae"]}, {"tools": ["crm/fnid"]}]
    path = policy_file(tmp_path, hide=hide, restore=[{"tools": ["crm/send"], "arguments": ["ot"]}])
    given = ("--policy", path, "--tools", tools, "--format=json")
    problems = json.loads(mcpweir("policy", "check", *given).stdout)["problems"]
    assert [each.split(": ")[1] for each in problems] == [
        "private.hide.0.fields.1",
        "private.hide.1.tools.0",
        "private.restore.0.arguments.0",
    ]
    for tool, role in (("find", "hide"), ("send", "restore")):
        explained = json.loads(mcpweir("policy", "explain", f"crm/{tool}", *given).stdout)
        assert {"id": f"private.{role}", "role": role, "outcome": "applies", "when": ""} in explained[
            "considered"
        ]
    assert "fields" in json.loads(mcpweir("schema", "policy").stdout)["$defs"]["Hide"]["properties"]


def test_a_mirrored_number_keeps_the_one_type_that_clients_demand():
    mirrored = {"type": "integer", "x-mcp-header": "Amount"}
    assert widened(mirrored, ["integer"]) == mirrored


def test_an_escaped_look_alike_does_not_pass_the_quick_check():
    section = Engine().policy.file.private
    assert section.may_hold_placeholder(rb'"[\u0045MAIL\u005f\u0031]"')
    assert not section.may_hold_placeholder(rb'"caf\u00e9 \u003cb\u003e"')


def test_a_declared_key_stays_and_any_other_is_searched():
    shown = Engine(["owner"], {"crm": [FIND]}).result(
        {"structuredContent": {"owner": "name", "name": 1, "by_name": 2}}
    )
    assert list(shown["structuredContent"]) == ["owner", "name", "by_[OWNER_1]"]
