"""What each shield adds to a call. The kinds of call take turns, so that noise hits all alike."""

import itertools
import statistics
import time

from benchmarks.deployment import deployed
from tests.support.raw_client import RawClient
from tests.support.servers import serving
from tests.support.tiny_server import Tiny

ROUNDS = 200
SIZES = (100, 1000, 10_000)
POLICY = {
    "version": 1,
    "rules": [{"id": "all", "tools": ["*/*"], "effect": "allow"}],
    "shields": {
        "input": [{"id": "short", "tools": ["*/tighter_input"], "json_schema": {"required": ["id"]}}],
        "one_at_a_time": [{"id": "one", "tools": ["*/taking_turns"]}],
        "handles": [
            {
                "id": "item",
                "minted_by": [{"tools": ["*/minting", "*/fill"], "result": "id"}],
                "taken_by": [{"tools": ["*/checking_an_owner"], "arguments": ["id"]}],
                "listed_by": [{"tools": ["*/filtered"], "at": ["id"]}],
            }
        ],
    },
}


def server() -> Tiny:
    tiny, numbers = Tiny(), itertools.count(max(SIZES))
    for name in ("no_shield", "tighter_input", "checking_an_owner", "minting", "taking_turns"):
        tiny.tool(name=name)(lambda id: {"id": next(numbers)})
    for name in ("fill", "filtered", "unfiltered"):
        tiny.tool(name=name)(lambda size: [{"id": each, "title": "x" * 40} for each in range(int(size))])
    return tiny


def report(client: RawClient, calls: list[tuple[str, dict[str, str]]], rounds: int) -> None:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for (tool, arguments), taken in zip(calls, times, strict=True):
            started = time.perf_counter()
            assert not client.call(tool, **arguments).get("isError")
            taken.append(time.perf_counter() - started)
    for (tool, arguments), taken in zip(calls, times, strict=True):
        print(f"| {tool} {arguments.get('size', '')} | {statistics.median(taken) * 1000:.1f} ms |")


def main() -> None:
    with serving(server(), lifespan="off") as port:
        servers = {"app": {"upstream": f"http://127.0.0.1:{port}/mcp"}}
        with deployed(servers=servers, policy=POLICY) as weir:
            client = RawClient(f"{weir.issuer}/mcp/app", weir.token_of("bench", weir.secret))
            client.call("fill", size=str(max(SIZES)))
            tools = ("no_shield", "tighter_input", "checking_an_owner", "minting", "taking_turns")
            print("| Call | Median |\n|---|---|")
            report(client, [(each, {"id": "1"}) for each in tools], ROUNDS)
            lists = itertools.product(SIZES, ("unfiltered", "filtered"))
            report(client, [(tool, {"size": str(size)}) for size, tool in lists], ROUNDS // 20)


if __name__ == "__main__":
    main()
