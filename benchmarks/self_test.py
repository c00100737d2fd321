"""Turn the product on itself. It fails on a 500, a finding at medium or above, or a door that stayed shut.

Usage: python -m benchmarks.self_test [PATH_OF_SCHEMATHESIS [EXAMPLES]]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.deployment import deployed
from benchmarks.live_values import Doorman
from benchmarks.named_users import trusting_the_gateway
from benchmarks.oauth_description import PATHS, description
from mcpweir import protect
from mcpweir.demo.processes import free_ports, python_module
from tests.support.deployment import Deployment
from tests.support.notebook import Notebook
from tests.support.provider import GROUPS, running_provider
from tests.support.servers import serving

ALLOW = {"id": "all", "tools": ["*/*"], "resources": ["*/*"], "prompts": ["*/*"], "effect": "allow"}
ASK = {"id": "destructive", "tools": ["*/*"], "when": "hints.destructive", "effect": "ask"}


def is_clean(config: Path, name: str, *arguments: str) -> bool:
    command = python_module("mcpweir", name, *arguments, "--format=json", f"-c{config}")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    report = json.loads(done.stdout or sys.exit(done.stderr))
    print(
        f"{name}: exit {done.returncode}, {len(report['findings'])} findings, {report['summary']}", flush=True
    )
    for each in report["findings"]:
        print(f"  {each['severity']}: {each['message']}")
    return done.returncode == 0


def own_tools() -> bool:
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}/mcp"
    servers = {"notes": {"upstream": url, "mint_token": True}}
    with (
        deployed(servers=servers, policy={"version": 1, "rules": [ALLOW]}) as weir,
        serving(protect(trusting_the_gateway(Notebook()), issuer=weir.issuer, resource=url), port),
    ):
        os.environ["NOTES_TOKEN"], config = weir.token_of("bench", weir.secret), weir.config
        passed = [
            is_clean(config, "scan", f"{weir.issuer}/mcp/notes", "--token=NOTES_TOKEN"),
            is_clean(config, "fuzz", "notes", "--yes", "--max-time=40"),
        ]
        # The audit demands this rule, which would have kept the fuzzer from deleting.
        config.with_name("policy.yaml").write_text(json.dumps({"version": 1, "rules": [ALLOW, ASK]}))
        subprocess.run(python_module("mcpweir", "pin", f"-c{config}"), capture_output=True, check=True)
        passed.append(is_clean(config, "audit"))
        return all(passed) and "Traceback" not in config.with_name("log").read_text()


def oauth(schemathesis: str, examples: str, folder: Path) -> bool:
    with running_provider(folder) as provider:
        weir = Deployment(folder, clients={"documents": False})  # so that no made-up URL is fetched
        corp = provider.for_sign_in(weir, assertion_groups=GROUPS)
        job = {
            "issuer": provider.issuer,
            "claims": {"sub": "job"},
            "servers": ["billing"],
            "groups": ["finance"],
        }
        weir.configure(sign_in={"providers": {"corp": corp}, "admin_group": "admins"}, workloads={"job": job})
        doorman = Doorman(weir, provider)
        (folder / "openapi.json").write_text(json.dumps(description()))
        options = [f"--url={weir.url}", f"--max-examples={examples}", "--checks=not_a_server_error"]
        options += ["--phases=coverage,fuzzing", "--suppress-health-check=all", "--warnings=off"]
        options.append("--request-timeout=60")  # it includes getting the credentials
        weir.start(doorman.before)
        try:
            doorman.prepare()
            done = subprocess.run([schemathesis, "run", "openapi.json", *options], cwd=folder, check=False)
        finally:
            weir.stop()
    operations = [f"{verb.upper()} {path}" for path, verbs in PATHS.items() for verb in verbs]
    for each in operations:
        print(each, dict(sorted(doorman.statuses.get(each, {}).items())))
    shut = [each for each in operations if min(doorman.statuses.get(each, [400])) >= 400]
    total = sum(doorman.statuses.values(), Counter())
    print(
        f"{total.total():,} requests to {len(operations)} operations: {dict(total)}. Never accepted: {shut}"
    )
    return done.returncode == 0 and not shut


def main(schemathesis: str = ".venv-schemathesis/bin/st", examples: str = "30") -> None:
    with tempfile.TemporaryDirectory() as folder:
        passed = [own_tools(), oauth(str(Path(schemathesis).absolute()), examples, Path(folder))]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main(*sys.argv[1:])
