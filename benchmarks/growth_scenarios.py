"""The jobs of `growth`. A scenario gets the URL of `sized_server`, and a scale of 1 or 10."""

import contextlib
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import filling, gateway, rules, sized_server
from benchmarks.deployment import Deployment, deployed
from benchmarks.growth_jobs import Client, Job, Json, command_job, equal_to, python_job
from mcpweir import Caller, PolicyEngine
from mcpweir.config import Config
from mcpweir.state import open_state
from mcpweir_core.storage.store import Store
from mcpweir_policies.approvals import Approvals
from mcpweir_policies.decisions import Decision, Target

Jobs = Iterator[list[Job]]

ALLOW_ALL = {"version": 1, "rules": [{"id": "all", "tools": ["*/*"], "effect": "allow"}]}
ORDER = {"order": "o-1", "amount": 5}
CALLER = Caller("user:alice", "person", "alice", ("staff",))
MODULE = """\
import subprocess
from mcp.server.mcpserver import MCPServer
from common import quoted

server = MCPServer("tools")

@server.tool()
def flawed(name: str) -> str:
    return subprocess.check_output(f"cat {name}", shell=True, text=True)
"""
SOUND_TOOL = """
@server.tool()
def sound_{0}(names: list[str], limit: int = {0}) -> dict[str, str]:
    found = {{}}
    for name in names[:limit]:
        if name.startswith("_"):
            continue
        found[name] = quoted(name.strip().lower())
    return found
"""


def traffic(url: str, scale: int) -> Jobs:
    piped = {"command": [sys.executable, str(gateway.HERE / "plain_server.py")]}
    servers = {"shop": {"upstream": f"{url}/0"}, "piped": piped}
    text, steps = "x" * 300_000 * scale, 1000 * scale
    large = ORDER | {"lines": [{"sku": f"sku-{each}", "count": each} for each in range(1000 * scale)]}
    with deployed(servers=servers, policy=rules.policy(200, 40)) as weir:
        shop, older, pipe = Client(weir, "shop"), Client(weir, "shop", is_legacy=True), Client(weir, "piped")
        engine, found = _engine(weir, 0), {"contacts": sized_server.contacts(5000 * scale)}

        def search(client: Client, name: str) -> Job:
            return client.job(name, lambda: client.call("search", count=5000 * scale), equal_to(found))

        yield [
            shop.echo_job("An argument of 300 kB, sent back", "refund", order=text, amount=5),
            shop.echo_job("An argument of 1,000 objects, sent back", "refund", **large),
            python_job(
                "The decision on it",
                lambda: engine.decide(CALLER, "shop", "refund", large),
                lambda decision: decision.allowed,
            ),
            search(shop, "A result of 1 MB"),
            search(older, "The same, to a 2025-11-25 client"),
            shop.job(
                "A stream of 1,000 events",
                lambda: shop.messages("tools/call", name="progress", arguments={"count": steps}),
                lambda events: [each["params"]["progress"] for each in events[:-1]] == list(range(steps)),
            ),
            pipe.job(
                "300 kB to a stdio server and back",
                lambda: pipe.call("refund", order=text, amount=5),
                equal_to(f"refunded {text}"),
            ),
        ]


def tools(url: str, scale: int) -> Jobs:
    count, callers = 100 * scale, itertools.count()
    listed, policy = sized_server.tools(count), rules.policy(160 * scale, count)
    for number in range(20 * scale):  # rules for a whole server, and for a family of tools
        policy["rules"] += [
            {
                "id": f"team-{number}",
                "tools": ["*/*"],
                "when": f'"t{number}" in user.groups',
                "effect": "allow",
            },
            {
                "id": f"family-{number}",
                "tools": [f"*/tool_{number}*"],
                "when": "args.amount > 99",
                "effect": "ask",
            },
        ]
    servers = {name: {"upstream": f"{url}/{count}"} for name in ("shop", "pinned")}
    with deployed(servers=servers, policy=policy) as weir:
        shop, pinned, engine = Client(weir, "shop"), Client(weir, "pinned"), _engine(weir, count)

        def listing(client: Client, name: str) -> Job:
            return client.job(
                name, lambda: client.messages("tools/list")[0]["result"]["tools"], equal_to(listed)
            )

        def first_calls() -> list[Decision]:
            caller = Caller(f"user:{next(callers)}", "person", "someone", ("staff",))
            return [engine.decide(caller, "shop", each["name"], ORDER) for each in listed]

        yield [
            command_job(
                "`pin` of 100 tools",
                ["pin", "pinned", f"-c{weir.config}"],
                lambda shown: shown.count("pinned: new tool") == len(listed),
            ),
            command_job(
                "`policy check` of 200 rules over them",
                ["policy", "check", f"-c{weir.config}"],
                lambda shown: "no mistakes found" in shown,
            ),
            python_job(
                "A new caller's first call of each",
                first_calls,
                lambda decisions: all(each.allowed for each in decisions),
            ),
            listing(shop, "The list of them"),
            listing(pinned, "The same, pinned"),
            shop.echo_job("A call of one", "refund", **ORDER),
            pinned.echo_job("The same, pinned, which lists them anew", "refund", **ORDER),
        ]


def approvals(url: str, scale: int) -> Jobs:
    count, numbers, asking = 1000 * scale, itertools.count(), Decision("ask", ("large",), "It is large.")
    with deployed(servers={"shop": {"upstream": f"{url}/0"}}, policy=rules.policy(200, 40)) as weir:
        shop, digest = Client(weir, "shop"), _engine(weir, 0).policy.digest
        with _store(weir.config) as store, store.database.transaction() as connection:
            waiting, target = Approvals(store, lambda *_: False), Target("shop", "tools", "refund")
            for each in range(count):
                caller = Caller(f"user:{each // 10}", "person", "someone", claims={"aud": url})
                waiting.request(connection, str(each), digest, caller, target, ORDER, asking, 600)
        yield [
            command_job(
                "`approvals list` of 1,000",
                ["approvals", "list", f"-c{weir.config}"],
                lambda shown: shown.count("It is large.") == count,
            ),
            shop.job(
                "A call that asks, while those wait",
                lambda: shop.call("refund", order=f"o-{next(numbers)}", amount=9999),
                lambda text: "/approvals/" in text,
            ),
        ]


def flow(url: str, scale: int) -> Jobs:
    section = {
        "untrusted": [{"tools": ["shop/read"]}],
        "trusted": [{"tools": ["shop/search"], "fields": ["contacts.email"], "written_by": ["shop/create"]}],
        "destinations": [{"id": "mail", "tools": ["shop/send"], "arguments": ["to"]}],
    }
    count, numbers = 200 * scale, itertools.count()
    with deployed(servers={"shop": {"upstream": f"{url}/0"}}, policy=ALLOW_ALL | {"flow": section}) as weir:
        shop, found = Client(weir, "shop"), {"contacts": sized_server.contacts(count)}
        shop.call("read")
        shop.call("refund", order="".join(f"order{each:05}" for each in range(1200 * scale)))
        yield [
            shop.job(
                "Data flow: learning 200 addresses, with 12 kB sent before",
                lambda: shop.call("search", count=count),
                equal_to(found),
            ),
            shop.job(
                "A mail to one of them",
                lambda: shop.call("send", to="person7@example.com", order=f"new {next(numbers)}"),
                lambda sent: isinstance(sent, dict),
            ),
        ]


def shields(url: str, scale: int) -> Jobs:
    handle = {
        "id": "contact",
        "minted_by": [{"tools": ["shop/create"], "result": "contacts.id"}],
        "taken_by": [{"tools": ["shop/send"], "arguments": ["to"]}],
        "listed_by": [{"tools": ["shop/search"], "at": ["contacts.id"]}],
    }
    count, policy = 1000 * scale, ALLOW_ALL | {"shields": {"handles": [handle]}}
    with deployed(servers={"shop": {"upstream": f"{url}/0"}}, policy=policy) as weir:
        shop, firsts = Client(weir, "shop"), itertools.count(0, count)
        own = {"contacts": sized_server.contacts(count // 2)}
        yield [
            shop.job(
                "Shields: a result with 1,000 new handles",
                lambda: shop.call("create", count=count, first=next(firsts)),
                lambda made: len(made["contacts"]) == count,
            )._replace(rounds=3),
            shop.echo_job("A call with one, of 3,000", "send", to="c-7"),
            shop.job(
                "A list of 1,000, of which half are the caller's",
                lambda: shop.call("search", count=count, first=-count // 2),
                equal_to(own),
            ),
        ]


def placeholders(url: str, scale: int) -> Jobs:
    section = {"hide": [{"tools": ["shop/search"]}], "restore": [{"tools": ["shop/send"]}]}
    count, servers = 300 * scale, {"shop": {"upstream": f"{url}/0"}}
    result = sized_server.result_of({"contacts": sized_server.contacts(count)})

    def is_hidden(shown: Json) -> bool:
        return (
            len({each["email"] for each in shown["contacts"] if each["email"].startswith("[EMAIL_")}) == count
        )

    with deployed(servers=servers, policy=ALLOW_ALL | {"private": section}) as weir:
        shop, firsts, engine = Client(weir, "shop"), itertools.count(0, count), _engine(weir, 0)
        yield [
            shop.job(
                "Placeholders: a result with 300 new values",
                lambda: shop.call("search", count=count, first=next(firsts)),
                is_hidden,
            )._replace(rounds=3),
            shop.job("The same values again", lambda: shop.call("search", count=count), is_hidden),
            python_job(
                "The same",
                lambda: engine.screen(CALLER, "shop", "search", {}, result)["structuredContent"],
                is_hidden,
            ),
            shop.echo_job("A call that restores one, of 900", "send", to="[EMAIL_7]"),
        ]


def commands(url: str, scale: int) -> Jobs:
    servers = {f"server-{each}": {"upstream": f"{url}/20"} for each in range(10 * scale)}
    records, users, modules = 20_000 * scale, 100 * scale, 20 * scale
    with deployed(servers=servers, policy=ALLOW_ALL) as weir:
        config, source = weir.config, weir.config.with_name("source")
        source.mkdir()
        (source / "common.py").write_text("def quoted(text):\n    return repr(text)\n")
        for number in range(modules):
            (source / f"tools_{number}.py").write_text(MODULE + "".join(map(SOUND_TOOL.format, range(10))))
        with _store(config) as store:
            filling.fill(store, users * filling.GRANTS_PER_USER, len(servers), f"{weir.issuer}/mcp/")
            call = {"client": "app", "server": "server-0", "target": "refund", "effect": "allow"}
            for number in range(records):
                store.audit.record("call", user=f"user:{number}", name="someone", rules=["all"], **call)

        def job(name: str, words: str, is_right: Callable[[str], bool], exit_code: int = 0) -> Job:
            return command_job(name, [*words.split(), f"-c{config}"], is_right, exit_code)

        yield [
            job("`user list` of 100", "user list", lambda shown: shown.count("user-") == users),
            job(
                "`log verify` of 20,000 records", "log verify", lambda shown: int(shown.split()[0]) > records
            ),
            job("`log show` of them", "log show", lambda shown: shown.count("target=refund") == records),
            job(
                "`audit` of 10 servers with 26 tools each",
                "audit --format=json --fail-on=critical",
                lambda shown: {each.get("server") for each in json.loads(shown)["findings"]} >= set(servers),
            ),
            command_job(
                "`scan` of 20 modules with 100 lines each",
                ["scan", str(source), "--format=json"],
                lambda shown: shown.count('"check": "source-command-injection"') == modules,
                exit_code=1,
            ),
        ]


def _engine(weir: Deployment, tools: int) -> PolicyEngine:
    return PolicyEngine.load(weir.config.with_name("policy.yaml"), {"shop": sized_server.tools(tools)})


def _store(config: Path) -> contextlib.closing[Store]:
    return contextlib.closing(open_state(Config.load(config)))


SCENARIOS = {
    each.__name__: each for each in (traffic, tools, approvals, flow, shields, placeholders, commands)
}
