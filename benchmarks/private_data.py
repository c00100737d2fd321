"""What placeholders cost on small, large and hostile results."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mcpweir import Caller, PolicyEngine
from mcpweir_core.wire.messages import Json

ROUNDS = 5
POLICY = {
    "version": 1,
    "rules": [{"id": "all", "tools": ["*/*"], "effect": "allow"}],
    "private": {"hide": [{"tools": ["crm/*"], "fields": ["name"]}], "restore": [{"tools": ["mail/send"]}]},
}
CALLER = Caller("alice", "person", "alice")
PROSE = "The order of 12 March was shipped on time, and its invoice has been paid in full. "


def contacts(size: int) -> str:
    def contact(number: int) -> Json:
        name = "".join(chr(ord("a") + int(digit)) for digit in f"{number:05}")
        phone = f"+1 415 {200 + number // 10_000} {number % 10_000:04}"
        return {"name": f"Ada {name}", "email": f"{name}@example.com", "phone": phone, "note": PROSE[:40]}

    return json.dumps([contact(number) for number in range(size // 135)])


def repeated(piece: str) -> Callable[[int], str]:
    return lambda size: (piece * (size // len(piece) + 1))[:size]


def numbered(piece: str) -> Callable[[int], str]:
    return lambda size: "".join(piece.format(each) for each in range(size // len(piece.format(0))))[:size]


ORDINARY = {"Prose with nothing private": repeated(PROSE), "Contacts, with 3 values in 135 bytes": contacts}
HOSTILE = {
    **{
        each: repeated(each)
        for each in ("a@", "a.", "1 ", "4", "+1 (", '"name":{', "name: ", "\\", "%25", "DE89 ")
    },
    **{each: numbered(each) for each in ("+1 {:07}, ", "é{:06}@é.fr ", "4111 {:04} ", '"name":"a {:06}",')},
}


def milliseconds(engine: PolicyEngine, text: str, rounds: int) -> tuple[float, float]:
    """When its values are new, and when they have their placeholders."""
    result, times = {"content": [{"type": "text", "text": text}]}, []
    for _ in range(rounds):
        engine.reset()
        engine.screen(CALLER, "crm", "find", {}, {"structuredContent": {"name": "Charles Babbage"}})
        pair = []
        for _ in range(3):
            started = time.process_time()
            shown = engine.screen(CALLER, "crm", "find", {}, result)
            pair.append(1000 * (time.process_time() - started))
            if "@example.com" in json.dumps(shown) or (shown.get("isError") and "@example.com" in text):
                raise RuntimeError("The contacts were not hidden.")
        times.append((pair[0], pair[2]))
    first, again = (statistics.median(each) for each in zip(*times, strict=True))
    return first, again


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "policy.yaml")).write_text(json.dumps(POLICY))
        engine = PolicyEngine.load(path)
    print("| Result | 1 KB | again | 1 MB | again |\n|---|---|---|---|---|")
    for name, make in ORDINARY.items():
        cells = [each for size in (1000, 1_000_000) for each in milliseconds(engine, make(size), ROUNDS)]
        print(f"| {name} | {' | '.join(f'{each:,.1f} ms' for each in cells)} |")
    print("\n| Hostile text | 100 KB | 1 MB |\n|---|---|---|")
    for name, make in HOSTILE.items():
        cells = [max(milliseconds(engine, make(size), 1)) for size in (100_000, 1_000_000)]
        print(f"| `{name}` | {' | '.join(f'{each:,.0f} ms' for each in cells)} |")


if __name__ == "__main__":
    main()
