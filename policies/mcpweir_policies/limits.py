"""Rate limits and budgets, over a sliding window."""

import math
from decimal import Decimal

from mcpweir_policies.decisions import Decision
from mcpweir_policies.policy_file import Limit

# Use is kept by slices of the window, and counts until its whole slice has left the window.
_SLICES = 60

Usage = list[tuple[float, str]]  # the end of a slice, and what was used in it


def refusal(limit: Limit, usage: Usage, amount: Decimal, now: float) -> Decision | None:
    counted = _within_window(limit, usage, now)
    excess = sum((Decimal(used) for _, used in counted), amount) - limit.max
    if excess <= 0:
        return None
    what = f"{limit.max} for {limit.sum.source}" if limit.sum else f"{limit.max} calls"
    advice = "This call alone exceeds it."
    for end, used in counted:
        excess -= Decimal(used)
        if excess <= 0:
            advice = f"Try again in {math.ceil(end + limit.window - now)} seconds."
            break
    reason = limit.reason or f"The limit is {what} in {limit.window} seconds."
    return Decision("deny", (limit.id,), f"{reason} {advice}")


def charged(limit: Limit, usage: Usage, amount: Decimal, now: float) -> Usage:
    counted = _within_window(limit, usage, now)
    if counted and counted[-1][0] >= now:
        return [*counted[:-1], (counted[-1][0], str(Decimal(counted[-1][1]) + amount))]
    return [*counted, (now + limit.window / _SLICES, str(amount))]


def _within_window(limit: Limit, usage: Usage, now: float) -> Usage:
    return [(end, used) for end, used in usage if end + limit.window > now]
