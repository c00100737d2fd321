"""A short form of benchmarks/crashes.py."""

from benchmarks import crashes
from tests.support.postgresql import create_database, postgresql

SHORT = {"grants": 500, "seed": 1, "longest": 0.05}


def test_killed_server_keeps_its_promises_and_a_loss_would_show(tmp_path):
    with crashes.trial(tmp_path, None, 1, **SHORT) as run:
        run.kill_servers()
        assert not run.client.broken
        crashes.forget_a_round(run)
        assert run.client.broken.keys() >= {"a rotation was lost", "a revoked access token works"}


def test_crashed_postgresql_keeps_what_was_acknowledged(tmp_path):
    with (
        postgresql(**crashes.CARELESS) as cluster,
        crashes.trial(tmp_path, create_database(cluster.url), 1, **SHORT) as run,
    ):
        run.restart(cluster, "immediate")
        assert run.client.counts["revocations"] >= 10
        assert not run.client.broken
