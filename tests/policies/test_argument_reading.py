"""What a rule sees must be what a server built on pydantic sees."""

from typing import Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, create_model
from pydantic.alias_generators import to_camel

from mcpweir_policies.argument_reading import InvalidArgumentsError
from mcpweir_policies.tool_schema import ToolSchema


class Soft(BaseModel):
    kind: Literal["soft"]
    force: bool = False


class Hard(BaseModel):
    kind: Literal["hard"]
    force: bool = True


class Drop(BaseModel):
    kind: Literal["drop", "hard"]


class Aliased(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)
    dry_run: bool = True


class All(BaseModel):
    all: list["All | Either | int"]


class Either(BaseModel):
    all: list["Either | All | int"]
    note: str = ""


def read(annotation, value):
    model = create_model("Arguments", op=(annotation, ...))
    schema = ToolSchema(model.model_json_schema())
    schema.validate({"op": value})
    return model, [reading["op"] for reading in schema.readings({"op": value})]


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Soft | Hard, {"kind": "hard"}),
        (Soft | Drop, {"kind": "drop"}),
        (list[Soft | Hard] | None, [{"kind": "soft"}, {"kind": "hard"}]),
        (dict[str, Hard], {"a": {"kind": "hard"}, "A": {"kind": "hard", "force": False}}),
        (tuple[Soft, Hard], [{"kind": "soft"}, {"kind": "hard"}]),
        (dict[str, Any], {"anything": {"goes": 1}}),
        (str, '["stays text"]'),
        (str | None, '{"stays": "text"}'),
    ],
)
def test_rule_sees_the_defaults_that_the_server_uses(annotation, value):
    model, readings = read(annotation, value)
    assert readings == [model(op=value).model_dump(mode="json")["op"]]


@pytest.mark.parametrize("annotation", [str | list[str], Any])
def test_json_in_a_string_is_judged_both_ways(annotation):
    assert read(annotation, '["prod"]')[1] == ['["prod"]', ["prod"]]


@pytest.mark.parametrize(
    ("annotation", "value", "reason"),
    [
        (Aliased, {"dry_run": False}, "'dry_run' is not in the tool's schema"),
        (Soft | Drop, {"kind": "drop", "force": False}, "'force' is not in the tool's schema"),
        (Aliased, {"": 1, "dry_run": False}, "is not in the tool's schema"),
        (Hard | Drop, {"kind": "hard"}, "default of 'force' is ambiguous"),
        (Any, '{"a": NaN}', "not strictly valid"),
        (Hard | str, '{"kind": "hard", "force": "true"}', "not strictly valid"),
        (list[int] | str, '["7"]', "not strictly valid"),
        (list[Hard], [{"kind": "hard"}] * 60_000, "exceeds the limit"),
    ],
    ids=range(8),
)
def test_call_that_could_be_read_differently_is_refused(annotation, value, reason):
    with pytest.raises(InvalidArgumentsError, match=reason):
        read(annotation, value)


def test_decoy_argument_is_refused_for_a_tool_that_takes_none():
    with pytest.raises(InvalidArgumentsError, match="not in the tool's schema"):
        ToolSchema({"type": "object", "properties": {}}).readings({"dry_run": True})


def test_deep_invalid_value_is_refused_without_an_exponential_explanation():
    value = "bad leaf"
    for _ in range(12):
        value = {"all": [value]}
    with pytest.raises(InvalidArgumentsError, match="do not match"):
        read(All, value)


def test_each_mix_of_decoded_and_plain_arguments_is_judged():
    schema = ToolSchema({"properties": {name: {} for name in "abcde"}})
    readings = schema.readings({"a": "[]", "b": "null"})
    assert [list(each.values()) for each in readings] == [
        ["[]", "null"],
        [[], "null"],
        ["[]", None],
        [[], None],
    ]
    with pytest.raises(InvalidArgumentsError, match="more than 4"):
        schema.readings(dict.fromkeys("abcde", "[]"))


def test_default_is_found_behind_an_alternative_and_the_schemas_own_id():
    force = {"anyOf": [{"$ref": "https://x.example/s#/$defs/Flag"}, {"type": "null"}]}
    schema = {
        "$id": "https://x.example/s",
        "properties": {"force": force},
        "$defs": {"Flag": {"default": True}},
    }
    assert ToolSchema(schema).readings({}) == [{"force": True}]


def test_misused_keyword_is_a_refusal():
    schema = ToolSchema({"$schema": "http://json-schema.org/draft-07/schema#", "dependentSchemas": 3})
    with pytest.raises(InvalidArgumentsError, match="not usable"):
        schema.readings({})


def test_default_is_found_in_a_tuple_whose_first_item_is_unconstrained():
    pair = {"prefixItems": [True, {"properties": {"force": {"default": True}}}]}
    assert ToolSchema({"properties": {"pair": pair}}).readings({"pair": [1, {}]}) == [
        {"pair": [1, {"force": True}]}
    ]
