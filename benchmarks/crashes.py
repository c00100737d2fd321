"""Kill servers and PostgreSQL under load, and check that nothing acknowledged is lost.

Two controls, which do lose data, show that the check can fail.
"""

import asyncio
import contextlib
import os
import random
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import filling
from benchmarks.promises import Client
from tests.support.deployment import CALLBACK
from tests.support.postgresql import Cluster, create_database, postgresql, sql
from tests.support.replicas import Replica
from tests.support.servers import eventually

KILLS = 50
ISSUER = "http://127.0.0.1:8400"  # only a name: each server is asked at its own port
RESOURCE = "https://mcp.example.com/"
# The server's default would lose up to 10 seconds of commits. mcpweir must override it.
CARELESS = {"fsync": "on", "synchronous_commit": "off", "wal_writer_delay": "10s"}
ACKNOWLEDGE_EARLY = """
CREATE FUNCTION hurry() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM set_config('synchronous_commit', 'off', true); RETURN NULL; END $$;
CREATE TRIGGER hurry AFTER UPDATE OR DELETE ON grants EXECUTE FUNCTION hurry();
CREATE TRIGGER hurry AFTER INSERT ON revocations EXECUTE FUNCTION hurry()
"""


class Trial:
    def __init__(self, servers: list[Replica], client: Client, seed: int, longest: float) -> None:
        self.servers, self.client = servers, client
        self._random, self._longest = random.Random(seed), longest

    def kill_servers(self, while_down: Callable[[], None] = lambda: None) -> None:
        victims = self._random.sample(self.servers, self._random.randint(1, len(self.servers)))
        self._under_load(lambda: [victim.process.kill() for victim in victims])
        for victim in victims:
            victim.stop()
        while_down()
        _start(victims)
        self._check()

    def restart(self, cluster: Cluster, mode: str) -> None:
        self._under_load(lambda: cluster.stop(mode))
        cluster.start()
        self._check()

    def _under_load(self, blow: Callable[[], object]) -> None:
        async def strike() -> None:
            revoked = self.client.counts["revocations"]
            async with asyncio.timeout(30):
                while self.client.counts["revocations"] < revoked + 10:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
            await asyncio.sleep(self._random.uniform(0, self._longest))
            await asyncio.to_thread(blow)

        asyncio.run(self.client.load(strike()))

    def _check(self) -> None:
        eventually(lambda: all(server.http.get("/readyz").status_code == 200 for server in self.servers))
        asyncio.run(self.client.check())


@contextlib.contextmanager
def trial(
    folder: Path,
    database: str | None,
    count: int,
    *,
    grants: int = 20_000,
    seed: int = 0,
    longest: float = 0.5,
) -> Iterator[Trial]:
    settings = {
        "servers": {"server-0": {"resource": f"{RESOURCE}server-0", "scopes": ["use"]}},
        "tokens": {"access_lifetime": "1h"},  # so that no revoked token passes by expiring
    }
    with contextlib.ExitStack() as stack:
        servers = []
        for number in range(count):
            (own := folder / str(number)).mkdir()
            servers.append(Replica(own, issuer=ISSUER, database=database, **settings))
            stack.callback(servers[-1].stop)
        options = ("--server=server-0", f"--redirect-uri={CALLBACK}", "--format", "json")
        added = servers[0].command("client", "add", "app-0", *options)
        credentials = {name: added[name] for name in ("client_id", "client_secret")}
        with servers[0].store() as store:
            filling.fill(store, grants, 1, RESOURCE, clients=1)
            tokens = filling.refresh_tokens(store, "app-0", grants)
        _start(servers)
        yield Trial(
            servers, Client([server.url for server in servers], credentials, tokens, seed), seed, longest
        )


def forget_a_round(run: Trial) -> None:
    """The database goes back, and so does the note by which mcpweir would notice."""
    state = run.servers[0].config_path.with_name(".mcpweir")
    with contextlib.closing(sqlite3.connect(state / "mcpweir.db")) as live:
        live.execute("VACUUM INTO ?", [str(state / "earlier")])

    def go_back() -> None:
        for path in [*state.glob("mcpweir.db*"), *state.glob("sequence-*")]:
            path.unlink()
        shutil.copy(state / "earlier", state / "mcpweir.db")

    run.kill_servers(go_back)


def _start(servers: list[Replica]) -> None:
    for server in servers:
        server.launch()
    for server in servers:
        server.wait()


def report(name: str, client: Client) -> int:
    counts = " | ".join(f"{client.counts[each]:,}" for each in ("rotations", "revocations", "unanswered"))
    broken = ", ".join(f"{what}: {count}" for what, count in client.broken.items())
    print(f"| {name} | {counts} | {broken or 'None'} |", flush=True)
    total = client.broken.total()
    client.counts.clear()
    client.broken.clear()
    return total


def main() -> None:
    os.environ.setdefault("MCPWEIR_MASTER_KEY", secrets.token_urlsafe(32))
    print("| Trial | Rotations | Revocations | Unanswered | Broken promises |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, trial(Path(folder), None, 1) as run:
        for _ in range(KILLS):
            run.kill_servers()
        asyncio.run(run.client.check(everything=True))
        lost = report(f"SQLite, {KILLS} kills", run.client)
        forget_a_round(run)
        controls = [report("Control: an earlier SQLite file", run.client)]
    with tempfile.TemporaryDirectory() as folder, postgresql(**CARELESS) as cluster:
        database = create_database(cluster.url)
        with trial(Path(folder), database, 2) as run:
            for number in range(KILLS):
                run.kill_servers()
                if number % 5 == 0:
                    run.restart(cluster, "fast" if number % 25 == 0 else "immediate")
            asyncio.run(run.client.check(everything=True))
            lost += report(f"Two replicas, {KILLS} kills and {KILLS // 5} restarts of PostgreSQL", run.client)
            sql(database, ACKNOWLEDGE_EARLY)
            run.restart(cluster, "immediate")
            controls.append(report("Control: commits acknowledged early", run.client))
    if lost or not all(controls):
        raise SystemExit("Something acknowledged was lost, or a control went unnoticed.")


if __name__ == "__main__":
    main()
