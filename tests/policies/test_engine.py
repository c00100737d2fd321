import itertools
import json

import pytest

from mcpweir import Caller
from mcpweir_core.errors import OperatorError
from mcpweir_policies.decisions import Hints, Target
from mcpweir_policies.engine import Policy

STAFF = Caller("user:1", "person", "ana", ("staff",), "editor", ("shop:use",), {})
MACHINE = Caller("client:ci", "machine", "client:ci", (), "ci", (), {})
REFUND = Target("shop", "tools", "refund")
ALLOW = {"effect": "allow", "tools": ["shop/*"], "resources": ["shop/*"]}


@pytest.fixture
def load(tmp_path):
    def load(*rules):
        path = tmp_path / "policy.yaml"
        numbered = [{"id": f"rule-{index}"} | rule for index, rule in enumerate(rules)]
        path.write_text(json.dumps({"version": 1, "rules": numbered}))
        return Policy.load(path, ["shop", "notes"])

    return load


def deny(when):
    return {"effect": "deny", "tools": ["shop/refund"], "when": when}


def test_no_match_denies(load):
    assert not load().judge(STAFF, REFUND, {}).decision.allowed
    assert not load(deny("false")).judge(STAFF, REFUND, {}).decision.allowed
    for target in (REFUND._replace(server="notes"), REFUND._replace(kind="prompts")):
        assert not load(ALLOW).judge(STAFF, target, {}).decision.allowed


def test_deny_wins_in_any_order(load):
    for rules in itertools.permutations([ALLOW, deny("args.amount > 100") | {"reason": "Too much."}, ALLOW]):
        policy = load(*rules)
        assert policy.judge(STAFF, REFUND, {"amount": 100}).decision.allowed
        assert policy.judge(STAFF, REFUND, {"amount": 100.5}).decision[::2] == ("deny", "Too much.", ())


@pytest.mark.parametrize(
    "when",
    [
        '"staff" in user.groups',
        'user.kind == "person" && user.id == "user:1" && user.name == "ana"',
        'client.id == "editor" && server == "shop" && tool.upperAscii() == "REFUND"',
        '"shop:use" in scopes && now > timestamp("2020-01-01T00:00:00Z")',
        'size(user.groups) > 0 && args.lines.exists(line, line.sku == "a")',
    ],
)
def test_conditions_see_the_caller_and_the_call(load, when):
    policy, arguments = load(ALLOW | {"when": when}), {"lines": [{"sku": "a"}]}
    assert [policy.judge(caller, REFUND, arguments).decision.allowed for caller in (STAFF, MACHINE)] == [
        True,
        False,
    ]
    assert [policy.could_allow(caller, REFUND) for caller in (STAFF, MACHINE)] == [True, False]


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        ("args.amount > 100", {}),
        ("args.amount > 100", {"amount": "500"}),
        ("args.amount > 100", {"amount": None}),
        ("args.amount < 0", {"amount": 2**70}),
        ("args.force", {"force": 0}),
        ('args.path.endsWith(".sh")', {"path": "a.csv\0.sh"}),
        ('args.files.exists(f, f.path.endsWith(".sh"))', {"files": [{"path": "a.csv\0.sh"}]}),
        ('args.path.endsWith(".sh")', {"path": "a\\\0.sh"}),
        ('args.mode == "wipe"', {"mode": "wipe", "mode\0": "keep"}),
        ('args.path.endsWith(".sh")', {"path": "\ud800"}),
        ("args.items.exists(item, item == 2)", {"items": [1] * 100_000}),
    ],
)
def test_what_cannot_be_judged_is_denied(load, when, arguments):
    assert not load(ALLOW, deny(when)).judge(STAFF, REFUND, arguments).decision.allowed
    assert not load(ALLOW, ALLOW | {"when": f"!({when})"}).judge(STAFF, REFUND, arguments).decision.allowed


def test_text_that_only_spells_out_a_nul_is_judged(load):
    assert load(ALLOW, deny('args.code == ""')).judge(STAFF, REFUND, {"code": r"\u0000"}).decision.allowed


def test_argument_may_be_named_like_a_variable(load):
    policy = load(ALLOW, deny('args.user.kind == "admin" || args.note == "user.kind == \'x\'"'))
    assert policy.judge(STAFF, REFUND, {"user": {"kind": "guest"}, "note": ""}).decision.allowed


def test_condition_on_a_uri_sees_no_invented_slash(load):
    policy = load(
        ALLOW, {"effect": "deny", "resources": ["shop/doc://a/*"], "when": '!tool.endsWith(".txt")'}
    )
    uris = ["doc://a/b.txt", "doc://a/b.sh", "doc://a"]
    assert [policy.judge(STAFF, Target("shop", "resources", uri), {}).decision.allowed for uri in uris] == [
        True,
        False,
        False,
    ]


def test_only_a_denial_that_is_certain_hides(load):
    assert load(ALLOW, deny("args.amount > 100")).could_allow(STAFF, REFUND)
    assert not load(ALLOW, deny('user.kind == "person" || args.amount > 100')).could_allow(STAFF, REFUND)


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("shop/re*", "refund", True),
        ("*/*d", "re/fun\nd", True),
        ("shop/re.*", "refund", False),
        ("shop/refund", "refund\n", False),
        ("shop/refund", "Refund", False),
    ],
)
def test_star_is_the_only_wildcard(load, pattern, name, matches):
    policy = load({"effect": "allow", "tools": [pattern]})
    assert policy.judge(STAFF, REFUND._replace(name=name), {}).decision.allowed == matches


@pytest.mark.parametrize(
    "uri",
    [
        "file:///secret/a",
        "FILE:///Secret/a",
        "file:///public/../secret/a",
        "file:///public/%2e%2e/secret/a",
        "file:///public/%252e%252e%252fsecret/a",
        "file:///public\\..\\secret/a",
        "file:////secret/a",
        "file:/secret/a",
        "file://localhost/secret/a",
        "file:///%73ecret/a",
        " file:///sec\tret/a",
        "file:///public/key.pem/",
        "file:///public/key.pem%2F",
        "file:secret/a",
        "file://other-host//secret/a",
        "file:///secret",
        "https://user@h.example:443/a/b",
        "https:h.example/a/b",
        "https://u:443@h.example/a/b:443",
        "https://ported.example/a",
        "doc://my pay",
        "doc://%6dy%20pay",
        "doc://public/../my%20pay",
        "file:///public/key.pem?x",
        "file:///public/key.pem#/../a",
        "file:///public/key.pem%00.txt",
    ],
)
def test_no_spelling_of_a_uri_gets_around_a_rule(load, uri):
    policy = load(
        ALLOW,
        {
            "effect": "deny",
            "resources": [
                "shop/file:///secret/*",
                "shop/*.pem",
                "shop/doc://my%20pay",
                "shop/https://h.example/a/*",
                "shop/https://ported.example:443/*",
            ],
        },
    )
    assert not policy.judge(STAFF, Target("shop", "resources", uri), {}).decision.allowed
    assert not policy.could_allow(STAFF, Target("shop", "resources", uri))


@pytest.mark.parametrize(
    ("uri", "allowed"),
    [
        ("file:///public/a b%20c.txt?v=1", True),
        ("file:///public/", True),
        ("file:///public/../a", False),
        ("shop://orders", True),
        ("shop://item", False),
        ("shop://item?id=7", True),
        ("file:///my%20docs/a", True),
    ],
)
def test_allowed_uri_must_stay_within_its_pattern(load, uri, allowed):
    patterns = ["file:///public/*", "shop://orders", "shop://item?id=*", "file:///my%20docs/*"]
    policy = load({"effect": "allow", "resources": [f"shop/{pattern}" for pattern in patterns]})
    assert policy.judge(STAFF, Target("shop", "resources", uri), {}).decision.allowed == allowed


@pytest.mark.parametrize(
    ("lines", "line", "advice"),
    [
        ("tools: [shop/*]\n    effect: alow", 5, "'deny' or 'require'"),
        ("tool: [shop/*]\n    effect: deny", 4, "Did you mean 'tools'?"),
        ("tools: shop/*\n    effect: deny", 4, "must be a list"),
        ("tools: [refund]\n    effect: deny", 4, "server/name"),
        ("tools: [*/*]\n    effect: deny", 4, "Quote a value"),
        ("tools:\n      - shop/a, shop/b\n    effect: deny", 5, "one pattern"),
        ("tools: [shpo/refund]\n    effect: deny", 4, "Did you mean 'shop'?"),
        ("tools: ['shop/refund|wipe']\n    effect: deny", 4, "only wildcard"),
        ("tools: ['shop/a shop/b']\n    effect: deny", 4, "only wildcard"),
        ("resources: ['shop/users://{id}/pay']\n    effect: deny", 4, "Write * in its place"),
        ("tools: [shop/*]\n    effect: deny\n    when: user.groups == 'staff'", 6, "no matching overload"),
        ("tools: [shop/*]\n    effect: deny\n    when: user.kind == 'human'", 6, '"person" or "machine"'),
        ("<<: {tools: [shop/*]}\n    effect: deny\n    effect: allow", 6, "duplicate key"),
        ("effect: deny", 3, "matches nothing"),
        ("tools: [shop/*]\n    effect: allow\n    when:", 6, "has no value"),
        (
            "tools: [shop/*]\n    effect: allow\n    when: arg.amount > 1",
            6,
            "undeclared reference to 'arg.amount'",
        ),
        ("tools: [shop/*]\n    effect: allow\n    when: size(args)", 6, "true or false"),
        ("tools: [shop/*]\n    effect: allow\n    when: user.group == 1", 6, "Did you mean 'groups'?"),
        ("tools: [shop/*]\n    effect: allow\n    when: !args.force", 6, "Quote it"),
        ("tools: [shop/*]\n    effect: allow\n    when: ! args.force", 6, "Quote it"),
        ("tools: [shop/*]\n    effect: deny\n    effect: allow", 6, "duplicate key"),
        (
            "tools: [shop/*]\n    effect: deny\n  - {id: first, tools: [shop/*], effect: deny}",
            6,
            "earlier rule",
        ),
    ],
)
def test_mistake_names_file_line_and_fix(tmp_path, lines, line, advice):
    path = tmp_path / "policy.yaml"
    path.write_text(f"version: 1\nrules:\n  - id: first\n    {lines}\n")
    with pytest.raises(OperatorError) as raised:
        Policy.load(path, ["shop"])
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert advice in str(raised.value)


def test_ask_narrows_a_grant_and_grants_nothing(load):
    ask = {"effect": "ask", "tools": ["shop/REFUND"], "when": "args.amount > 100"}
    effects = [
        {
            load(*order).judge(STAFF, REFUND, {"amount": 500}).decision.effect
            for order in itertools.permutations(rules)
        }
        for rules in ([ask], [ask, ALLOW], [ask, ALLOW, deny("args.amount > 200")])
    ]
    assert effects == [{"deny"}, {"ask"}, {"deny"}]
    assert load(ALLOW, ask).judge(STAFF, REFUND, {"amount": "500"}).decision.effect == "deny"


@pytest.mark.parametrize(
    ("when", "fits", "does_not", "is_ambiguous"),
    [
        ('in_folder(args.x, "/data")', "/data/a/../b", "/data/../etc", "data/a"),
        (
            'in_domain(url_host(args.x), "a.example")',
            "https://B.a.example:8/",
            "https://a.example@b.example",
            "http://a.example\\@b",
        ),
        ('email_domain(args.x) == "a.example"', "x@A.example", "x@a.example.org", "x@b.example,y@a.example"),
        ("read_only_sql(args.x)", "select 1", "select 1; drop table t", 5),
        ('read_only_sql(args.x, "postgres")', "select $$a$$", "with d as (delete from t) select 1", None),
    ],
)
def test_function_serves_a_grant_and_a_denial_alike(load, when, fits, does_not, is_ambiguous):
    policies = load(ALLOW | {"when": when}), load(ALLOW, deny(when))
    outcomes = [
        [policy.judge(STAFF, REFUND, {"x": value}).decision.allowed for policy in policies]
        for value in (fits, does_not, is_ambiguous)
    ]
    assert outcomes == [[True, False], [False, True], [False, False]]


@pytest.mark.parametrize(
    ("when", "caller", "target"),
    [
        ('tool == "refund"', STAFF, REFUND._replace(name="search")),
        ('server == "shop"', STAFF, REFUND._replace(server="notes")),
        ("!hints.pinned", STAFF, REFUND._replace(hints=Hints(pinned=True))),
        ('"staff" in user.groups', MACHINE, REFUND),
    ],
)
def test_what_was_settled_for_one_call_does_not_decide_another(load, when, caller, target):
    policy = load({"effect": "allow", "tools": ["*/*"], "when": when})
    assert policy.could_allow(STAFF, REFUND)
    assert not policy.could_allow(caller, target)
