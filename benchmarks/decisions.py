"""What one decision costs under 1,000 rules."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import rules
from benchmarks.plain_server import SCHEMA
from mcpweir import Caller, PolicyEngine
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.tool_schema import ToolSchema

RULES, TOOLS, CALLS = 1000, 200, 20_000


def microseconds(decide: Callable[[int, str, dict[str, object]], Decision]) -> float:
    """Calls go round all the tools. One in ten asks."""
    rounds = []
    for first in range(0, 5 * CALLS, CALLS):
        calls = [
            (
                number,
                f"tool_{number % (TOOLS - 1)}",
                {"order": f"o-{number}", "amount": 5 if number % 10 else 9999},
            )
            for number in range(first, first + CALLS)
        ]
        started = time.process_time()
        effects = [decide(*call).effect for call in calls]
        rounds.append((time.process_time() - started) / CALLS * 1e6)
        if effects != ["allow" if number % 10 else "ask" for number, _, _ in calls]:
            raise RuntimeError("A decision was wrong.")
    return statistics.median(rounds)


def main() -> None:
    tools = [{"name": f"tool_{number}", "inputSchema": SCHEMA} for number in range(TOOLS)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.yaml")
        path.write_text(json.dumps(rules.policy(RULES, TOOLS)))
        started = time.process_time()
        engine = PolicyEngine.load(path, {"shop": tools})
        print(f"Loading {RULES} rules over {TOOLS} tools: {time.process_time() - started:.1f} s\n")
    judge, schema = engine.policy.judge, ToolSchema(SCHEMA)
    callers = [Caller(f"user:{number}", "person", "someone", ("staff",)) for number in range(5 * CALLS)]
    ways: dict[str, Callable[[int, str, dict[str, object]], Decision]] = {
        "As the gateway decides, with the schema's check": lambda _, tool, arguments: (
            judge(callers[0], Target("shop", "tools", tool), arguments, schema).decision
        ),
        "`PolicyEngine.decide`": lambda _, tool, arguments: engine.decide(
            callers[0], "shop", tool, arguments
        ),
        "A caller's first call of a tool": lambda number, tool, arguments: (
            judge(callers[number], Target("shop", "tools", tool), arguments, schema).decision
        ),
    }
    print("| Decision | CPU |\n|---|---|")
    for name, decide in ways.items():
        print(f"| {name} | {microseconds(decide):.0f} µs |")


if __name__ == "__main__":
    main()
