"""Two `mcpweir serve` processes in separate folders, on one database and behind the shipped nginx.conf."""

import contextlib
import os
import re
from pathlib import Path

from mcpweir.demo.processes import python_module, running, wait_for_port
from tests.support import programs
from tests.support.deployment import ALLOW_ALL, Deployment

SHIPPED = Path(__file__).parents[2] / "deploy/nginx.conf"


class Replica(Deployment):
    def launch(self, *arguments):
        command = python_module("mcpweir", "serve", "-c", str(self.config_path), *arguments)
        self.process = self._running.enter_context(running(command, self.log_path))

    def wait(self):
        wait_for_port(self.port, self.process, self.log_path)
        assert self.http.get("/readyz").status_code == 200


class Replicas(Deployment):
    """Its requests go through nginx, and each lands on another replica than the one before.

    `a` and `b` are the replicas, to ask one directly. Commands run in the folder of `a`. Paths in the
    settings should be absolute. With `sticky`, a list of servers, nginx routes as it does for users.
    """

    def __init__(self, folder, database, policy=ALLOW_ALL, sticky=None, **settings):
        self._folder, self._sticky, self.replicas = folder, sticky, []
        super().__init__(folder, policy, database=database, trusted_proxies=["127.0.0.1"], **settings)
        for name in "ab":
            (folder / name).mkdir()
            self.replicas.append(Replica(folder / name, policy, issuer=self.issuer))
        self.a, self.b = self.replicas
        self.config_path = self.a.config_path
        self.configure()

    def configure(self, **settings):
        super().configure(**settings)
        for replica in self.replicas:
            replica.configure(**self.settings | settings | {"listen": f"127.0.0.1:{replica.port}"})

    def start(self, *arguments):
        for replica in self.replicas:
            self._running.callback(replica.stop)
            replica.launch(*arguments)
        self._running.callback(lambda: [replica.process.terminate() for replica in self.replicas])
        for replica in self.replicas:
            replica.wait()
        self._running.enter_context(nginx(self._folder, self.port, self._site()))
        return self

    def records(self, event):
        found = [record for replica in self.replicas for record in replica.records(event)]
        return sorted(found, key=lambda record: record["time"])

    def change_policy(self, *arguments, **named):
        for replica in self.replicas:
            replica.change_policy(*arguments, **named)

    def pin(self):
        return [replica.pin() for replica in self.replicas][0]  # noqa: RUF015

    def accepts(self, access_token):
        (verdict,) = {replica.accepts(access_token) for replica in self.replicas}
        return verdict

    def served_by(self):
        """The port of the replica that took each request so far."""
        return [int(port) for port in re.findall(r":(\d+)$", (self._folder / "access.log").read_text(), re.M)]

    def _site(self):
        changes = {
            "replica-a:8400": f"127.0.0.1:{self.a.port}",
            "replica-b:8400": f"127.0.0.1:{self.b.port}",
            "443 ssl": f"127.0.0.1:{self.port}",
            r" ssl_.*": "",
            "/var/log/nginx": str(self._folder),
            r"\(notes\)": f"({'|'.join(self._sticky or ['/'])})",
            **({" hash .*": ""} if self._sticky is None else {}),
        }
        text = SHIPPED.read_text()
        for pattern, replacement in changes.items():
            text, count = re.subn(pattern, replacement, text)
            assert count, pattern
        return text


@contextlib.contextmanager
def nginx(folder, port, site):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};\n" for kind in kinds)
    user = "user root;" if os.geteuid() == 0 else ""  # or its worker could not write to the folder
    (path := folder / "nginx.conf").write_text(
        f"daemon off; {user} pid {folder}/nginx.pid; error_log stderr; events {{}}\n"
        f"http {{\naccess_log off;\n{temporary}{site}}}\n"
    )
    log = folder / "nginx.log"
    with running([programs.nginx(), "-e", "stderr", "-c", str(path)], log) as process:
        wait_for_port(port, process, log)
        yield
