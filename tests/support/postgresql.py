"""A throwaway PostgreSQL cluster on loopback."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from mcpweir.demo.processes import free_ports
from tests.support.programs import missing


class Cluster:
    def __init__(self, folder, settings):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        self._programs = Path(found[-1] or missing("PostgreSQL's initdb was not found")).parent
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self._folder = folder
        (self.port,) = free_ports(1)
        self.url = f"postgresql://test@127.0.0.1:{self.port}"
        self._settings = {"port": self.port, "unix_socket_directories": folder, **settings}
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--auth=trust", "--username=test", "--no-sync", "--encoding=UTF8", "--locale=C")

    def start(self):
        options = " ".join(f"-c {name}={value}" for name, value in self._settings.items())
        self._run("pg_ctl", "start", "-l", f"{self._folder}/log", "-o", f"-h 127.0.0.1 {options}")

    def stop(self, mode="immediate"):
        """`immediate` is a crash: nothing more is written, and the next start recovers from the WAL."""
        if Path(self._folder, "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-m", mode)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def postgresql(**settings):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(folder, settings)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def create_database(cluster_url):
    name = f"test_{secrets.token_hex(6)}"
    sql(f"{cluster_url}/postgres", f"CREATE DATABASE {name}")
    return f"{cluster_url}/{name}"
