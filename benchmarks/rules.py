"""Policies of any size, for the benchmarks."""

from typing import Any


def policy(count: int, tools: int) -> dict[str, Any]:
    """`refund` and each other tool have an equal share, of which four in five read the arguments."""
    names = ["refund", *(f"tool_{number}" for number in range(tools - 1))]
    rules = [{"id": "staff", "tools": ["*/*"], "when": '"staff" in user.groups', "effect": "allow"}]
    for number in range(count - 1):
        effect, when = [
            ("ask", f"args.amount > {100 + number}"),
            ("deny", f'args.order.startsWith("blocked-{number}")'),
            ("deny", f'"contractors-{number}" in user.groups'),
            ("deny", f'args.amount < 0 || args.order == "test-{number}"'),
            ("ask", f'!("finance" in user.groups) && args.amount > {50 + number}'),
        ][number // tools % 5]
        rules.append(
            {"id": f"rule-{number}", "tools": [f"*/{names[number % tools]}"], "when": when, "effect": effect}
        )
    return {"version": 1, "rules": rules}
