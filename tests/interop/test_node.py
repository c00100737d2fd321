import contextlib
import json
import re
import subprocess

import pytest

from mcpweir.demo.processes import free_ports
from tests.support import programs


@contextlib.contextmanager
def node(*arguments):
    command = ["timeout", "60", programs.node(), *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=programs.NODE_PROJECT, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.parametrize("way_in", ["document", "registration"])
def test_typescript_client_signs_in_and_calls_a_tool(weir, host, way_in):
    document = [host.client_document()] if way_in == "document" else []
    with node("client.js", weir.shop_url, *document) as process:
        authorization_url = process.stdout.readline().strip()
        output, _ = process.communicate(weir.visit(authorization_url) + "\n")
    assert ("client_id=dcr-" in authorization_url) == (way_in == "registration")
    assert json.loads(output)["structuredContent"]["cart_id"].startswith("cart_")


def test_typescript_client_proves_its_key(weir):
    machine = weir.add_client("--server=shop", "--require-dpop")
    with node("dpop_client.js", weir.shop_url, machine["client_id"], machine["client_secret"]) as process:
        output = json.loads(process.communicate()[0])
    assert (output["type"], output["structuredContent"]["cart_id"][:5]) == ("DPoP", "cart_")


def test_conformance_suite_gives_three_passes(weir):
    (port,) = free_ports(1)
    client = weir.add_client("--server=shop", "--public", f"--redirect-uri=http://127.0.0.1:{port}/callback")
    options = (
        "--url",
        weir.issuer,
        "--client-id",
        client["client_id"],
        "--resource",
        weir.shop_url,
        "-p",
        str(port),
    )
    with node("node_modules/.bin/conformance", "authorization", *options) as process:
        url = next(
            match[0] for line in process.stdout if (match := re.search(r"http://\S+/authorize\?\S+", line))
        )
        assert weir.http.get(weir.visit(url)).is_success
        output = process.stdout.read()
        assert process.wait() == 0
    assert "Total: 3 passed, 0 failed" in output
