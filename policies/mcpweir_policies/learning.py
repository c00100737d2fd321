"""`policy learn`: a policy that allows what the audit log shows, and nothing else."""

import json
from collections.abc import Iterable, Iterator

from mcpweir_core.audit.reading import Record
from mcpweir_core.text import visible
from mcpweir_policies.decisions import Needs
from mcpweir_policies.patterns import KINDS, check_name_pattern, check_uri_pattern

Uses = set[tuple[str, str]]  # a kind, and a pattern

_PREAMBLE = """\
# A draft from {count} calls that ran. Review it: the log holds no arguments, so conditions, denials,
# limits and data flow are not carried over, and resources are known only by their scheme.
version: 1"""


def draft(records: Iterable[Record], *, by_group: bool) -> str | None:
    """None if no call ran."""
    uses: dict[str, Uses] = {}
    names: dict[str, str] = {}
    asked: dict[Needs, Uses] = {}
    left_out, count = set(), 0
    for record in records:
        if record["event"] != "call" or not record.get("forwarded") or "round" in record:
            continue
        count += 1
        kind, pattern = record["kind"], f"{record['server']}/{record['target']}"
        if not means_just_itself(kind, pattern):
            left_out.add(pattern)
            continue
        groups = sorted(record["groups"]) if by_group else []
        test = (
            " && ".join(f"{_quoted(group)} in user.groups" for group in groups)
            or f"user.id == {_quoted(record['user'])}"
        )
        uses.setdefault(test, set()).add((kind, pattern))
        names[test] = "-and-".join(groups) or record["name"]
        if record["effect"] == "ask":
            for need in record.get("approvers") or [[]]:
                asked.setdefault((tuple(need),), set()).add((kind, pattern))
    if not count:
        return None
    lines = [_PREAMBLE.format(count=count), "rules:" if uses else "rules: []"]
    for number, test in enumerate(sorted(uses, key=names.__getitem__), 1):
        lines += _rule(f"allow-{number}-{names[test]}", uses[test], when=test, effect="allow")
    for number, ((need,), its_uses) in enumerate(sorted(asked.items()), 1):
        lines += _rule(f"ask-{number}", its_uses, effect="ask", **{"approvers": need} if need else {})
    lines += [
        f"# Left out, since no pattern names just this: {visible(name, 200)!a}" for name in sorted(left_out)
    ]
    return "\n".join(lines) + "\n"


def _rule(rule_id: str, uses: Uses, **keys: object) -> Iterator[str]:
    yield f"  - id: {_quoted(rule_id)}"
    for kind in KINDS:
        if patterns := sorted(pattern for its_kind, pattern in uses if its_kind == kind):
            yield f"    {kind}:"
            yield from (f"      - {_quoted(pattern)}" for pattern in patterns)
    for key, value in keys.items():
        text = "'{}'".format(str(value).replace("'", "''")) if key == "when" else _quoted(value)
        yield f"    {key}: {value if key == 'effect' else text}"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # which YAML and CEL both read


def means_just_itself(kind: str, pattern: str) -> bool:
    try:
        (check_uri_pattern if kind == "resources" else check_name_pattern)(pattern)
    except ValueError:
        return False
    wild = pattern.removesuffix(":*") if kind == "resources" else pattern
    return "*" not in wild and pattern.isprintable()
