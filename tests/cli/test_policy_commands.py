import json
from pathlib import Path

import jsonschema_rs
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from mcpweir import Caller, OperatorError, PolicyEngine, cli
from tests.support.raw_client import RawClient
from tests.support.recording import recording

TOOLS = {
    "refund": {
        "type": "object",
        "properties": {
            "amount": {"type": "number", "default": 1000},
            "speed": {"anyOf": [{"type": "string", "enum": ["slow", "fast"]}, {"type": "null"}]},
            "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
            "extra": {"type": "object"},
        },
        "$defs": {"Line": {"type": "object", "properties": {"sku": {"type": "string"}}}},
    },
    "browse": {"type": "object", "properties": {}},
}
POLICY = """\
version: 1
limits: [{id: budget, tools: [shop/refund], sum: args.amount, max: 1000.5, window: 1d}]
rules:
  - {id: staff, tools: [shop/*], resources: [shop/*], when: '"staff" in user.groups', effect: allow}
  - {id: large, tools: [shop/refund], when: args.amount > 100, effect: ask, approvers: [group:finance]}
"""
CASES = """\
version: 1
user: {groups: [staff]}
cases:
  - {name: small, tool: shop/refund, arguments: {amount: 99.5}, expect: allow}
  - {name: default, tool: shop/refund, expect: ask, rule: large}
  - {name: outsider, user: {kind: machine}, resource: "shop/a://b", expect: deny}
  - name: budget
    after: [{tool: shop/refund, arguments: {amount: 500}, times: 2}]
    tool: shop/refund
    arguments: {amount: 0.75}
    expect: deny
    rule: budget
"""


@pytest.fixture(scope="module")
def weir(deploy_for_module):
    with recording(TOOLS) as upstream:
        weir = deploy_for_module(
            servers={"shop": {"upstream": upstream.url, "scopes": ["use"]}}, policy=POLICY
        )
        assert "shop is not pinned" in weir.command("policy", "check")
        weir.command("pin")
        yield weir.start()


def write(folder, name, text):
    (folder / name).write_text(text, newline="")
    return str(folder / name)


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("tools: [shop/refnud]", "no pinned tool is called 'shop/refnud'. Did you mean 'shop/refund'?"),
        ("tools: [shop/wipe_*]", "no pinned tool"),
        ("prompts: [shop/plan]", "no pinned prompt"),
        ("tools: [shpo/refund]", "Did you mean 'shop'?"),
        ("tools: [shop/refund], when: args.amont > 1", "has no argument 'amont'. Did you mean 'amount'?"),
        ("tools: [shop/refund], when: has(args.force)", "has no argument 'force'"),
        ("""tools: [shop/refund], when: '"force" in args'""", "has no argument 'force'"),
        ("""tools: [shop/refund], when: 'args["amount"].x == 1'""", "has no argument 'amount.x'"),
        (
            "tools: [shop/*], when: args.amount > 1",
            "shop/browse has no argument 'amount', so its calls are denied",
        ),
        ("""tools: [shop/refund], when: 'args.amount == "500"'""", "allows no such value"),
        ("""tools: [shop/refund], when: 'args.speed == "quick"'""", "allows no such value"),
        ("tools: [shop/*], when: has(args.amount) && args.amount > 1.5", None),
        ("""tools: [shop/refund], when: 'args.speed != "fast" && args.extra.any.size() > 1'""", None),
        ("""tools: [shop/Refund], when: 'args.lines.exists(line, line.sku == "args.x")'""", None),
    ],
)
def test_check_finds_a_rule_that_cannot_work(weir, tmp_path, rule, problem):
    path = write(tmp_path, "next.yaml", f"{POLICY}  - {{id: new, effect: deny, {rule}}}\n")
    output = weir.command("policy", "check", "--policy", path, exit_code=1 if problem else 0)
    assert output.startswith(f"{path}:6: " if problem else f"{path}: no mistakes")
    assert (problem or "") in output


def test_check_covers_scopes_and_data_flow(weir, tmp_path):
    more = """\
  - {id: scope, tools: [shop/refund], effect: require, scopes: [admin]}
flow:
  untrusted: [{tools: [shop/browse]}]
  destinations: [{id: to, tools: [shop/refund], arguments: [lines.sku, lines.to]}]
"""
    report = weir.command(
        "policy", "check", write(tmp_path, "p.yaml", POLICY + more), "--format", "json", exit_code=1
    )
    assert [problem.split(": ")[1] for problem in report["problems"]] == [
        "rules.2.scopes",
        "flow.destinations.0.arguments.1",
    ]


def test_cases_pass_or_name_their_line(weir, tmp_path):
    weir.config_path.with_name("policy.test.yaml").write_text(CASES)
    assert weir.command("policy", "test") == "4 cases passed.\n"
    wrong = CASES.replace("99.5", "100.5") + "  - {name: typo, tool: shop/wipe, expect: deny}\n"
    first, second = weir.command(
        "policy", "test", write(tmp_path, "cases.yaml", wrong), exit_code=1
    ).splitlines()
    assert "cases.yaml:4: cases.0: expected allow, but got ask by large." in first
    assert "no such tool" in second


def test_explain_shows_each_rules_part(weir):
    call = ("policy", "explain", "shop/refund", "--args", '{"amount": 500}')
    assert weir.command(*call, "--user", weir.add_user("staff")).startswith("ask by large.")
    explained = weir.command(*call, "--group=other", "--format", "json")
    assert (explained["effect"], [(row["id"], row["outcome"]) for row in explained["considered"]]) == (
        "deny",
        [("staff", "does not apply"), ("large", "applies"), ("budget", "applies")],
    )


def test_replay_decides_as_the_gateway_does(weir, tmp_path):
    calls = [
        ("browse", {}),
        ("wipe", {}),
        ("refund", {}),
        ("refund", {"amount": "5"}),
        *[("refund", {"amount": 100})] * 11,
    ]
    client = RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop", groups=["staff"]))
    for tool, arguments in calls:
        client.call(tool, **arguments)
    effects = [record["effect"] for record in weir.records("call")[-len(calls) :]]
    assert effects == ["allow", "deny", "ask", "deny", *["allow"] * 10, "deny"]

    trace = {"server": "shop", "calls": [{"tool": tool, "arguments": arguments} for tool, arguments in calls]}
    traces = write(
        tmp_path, "t.jsonl", "\ufeff" + "".join(json.dumps(trace | {"id": n}) + "\r\n" for n in "ab")
    )
    tools = write(
        tmp_path,
        "tools.json",
        json.dumps({"tools": [{"name": k, "inputSchema": v} for k, v in TOOLS.items()]}),
    )
    options = [
        "--policy",
        write(tmp_path, "p.yaml", POLICY),
        "--tools",
        tools,
        "--group=staff",
        "--format=json",
    ]
    replayed = json.loads(CliRunner().invoke(cli.app, ["policy", "replay", traces, *options]).stdout)
    assert replayed == {"traces": [{"id": name, "decisions": effects} for name in "ab"]}
    with pytest.raises(OperatorError, match=r"bad\.jsonl:2: server: Field required"):
        weir.command("policy", "replay", write(tmp_path, "bad.jsonl", '\n{"id": 1}'))


def test_learned_policy_allows_just_what_ran(weir, tmp_path):
    users = [weir.add_user("staff", "it's") for _ in range(2)]
    tokens = [weir.gateway_token("shop", user) for user in users]
    first, second = (RawClient(f"{weir.url}/mcp/shop", token) for token in tokens)
    first.call("browse")
    first.request("resources/read", uri="doc://a")
    second.call("refund", amount=500)
    weir.command("approvals", "approve", weir.command("approvals", "list", "--format", "json")[-1]["id"])
    second.call("refund", amount=500)
    stored = {user["name"]: user["id"] for user in weir.command("user", "list", "--format", "json")}
    callers = [Caller(stored[user], "person", user, ("staff", "it's")) for user in users]

    def effects(*options):
        engine = PolicyEngine.load(write(tmp_path, "draft.yaml", weir.command("policy", "learn", *options)))
        assert not engine.decide(callers[0], "shop", "file:///a", kind="resources").allowed
        assert engine.decide(callers[0], "shop", "doc://b", kind="resources").allowed
        return [
            engine.decide(caller, "shop", tool).effect for caller in callers for tool in ("browse", "refund")
        ]

    assert effects() == ["allow", "deny", "deny", "ask"]
    assert effects("--by-group") == ["allow", "ask"] * 2


@pytest.mark.parametrize(
    ("file", "texts"),
    [
        (
            "policy",
            [POLICY, *(path.read_text() for path in Path(__file__).parents[2].glob("examples/agentdojo/*"))],
        ),
        ("cases", [CASES]),
        (
            "config",
            ["{issuer: x, listen: 'a:1', servers: {a: {timeout: 5m, scopes: [b], groups: {c: [b]}}}}"],
        ),
    ],
)
def test_json_schema_accepts_real_files_and_no_unknown_key(file, texts):
    validator = jsonschema_rs.validator_for(json.loads(CliRunner().invoke(cli.app, ["schema", file]).stdout))
    for content in map(YAML(typ="safe").load, texts):
        validator.validate(content)
        assert not validator.is_valid(content | {"unknown": 1})
