"""The examples in the docs are loaded or run, and what the docs name exists."""

import asyncio
import json
import re
import runpy
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML
from starlette.applications import Starlette

from mcpweir import PolicyEngine, cli
from mcpweir.config import Config, ServerEntry, Settings
from mcpweir.demo.client import MemoryStorage, connect, sign_in_provider
from mcpweir.demo.processes import free_ports
from mcpweir.operations.settings import LoggingSettings, MetricsSettings, NetworkSettings, ShutdownSettings
from mcpweir_authz.clients.profile import profile_from_document
from mcpweir_authz.providers.settings import ProviderSettings, SignInSettings, WorkloadSettings
from mcpweir_authz.settings import ClientSettings, TokenSettings
from mcpweir_authz.vault.settings import AccountSettings
from mcpweir_core.audit.settings import AuditSettings
from mcpweir_fuzz.settings import CampaignFile
from mcpweir_gateway.settings import ApprovalSettings
from mcpweir_policies.cases import run_cases
from mcpweir_policies.engine import Policy
from tests.support.servers import serving

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EVERYTHING = "\n".join(page.read_text() for page in PAGES)


def blocks(language):
    found = re.findall(rf"^```{language}\n(.*?)^```", EVERYTHING, re.DOTALL | re.MULTILINE)
    return pytest.mark.parametrize("block", found, ids=range(len(found)))


@pytest.fixture
def with_documented_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.yaml").write_text(
        re.search(r"```yaml\n(.*?)```", (ROOT / "docs/policies.md").read_text(), re.DOTALL)[1]
    )


@blocks("yaml")
def test_config_policy_or_cases_load(block, with_documented_policy, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "key")
    monkeypatch.setenv("CLIENT_SECRET", "secret")
    (path := Path("example.yaml")).write_text(block)
    if "hooks:" in block:
        assert CampaignFile.load(path).model_fields_set == set(CampaignFile.model_fields)
    elif "cases:" in block:
        assert {outcome.failure for outcome in run_cases(path, PolicyEngine.load("policy.yaml"))} == {None}
    else:
        assert Policy.load(path, ["shop", "mail"]) if "rules:" in block else Config.load(path).fleet.servers


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/agentdojo/*.yaml")), ids=lambda path: path.stem)
def test_example_policy_loads(path):
    assert Policy.load(path, [path.stem]).file.flow.destinations


@blocks("python")
def test_python_runs(block, with_documented_policy):
    names = {"app": Starlette()}
    exec(block, names)
    made = names.keys() & {"verifier", "decision", "test_server_has_no_state_faults"}
    assert made or not isinstance(names["app"], Starlette)


@blocks("json")
def test_client_document_is_valid(block):
    document = json.loads(block)
    assert profile_from_document(document, document["client_id"], ()).redirect_uris


def test_commands_and_options_exist():
    in_shell_blocks = re.findall(r"^```sh\n(.*?)^```", EVERYTHING, re.DOTALL | re.MULTILINE)
    lines = re.findall(r"`mcpweir ([a-z][^`]*)`", EVERYTHING)
    lines += re.findall(r"^mcpweir ([^#\n]*)", "".join(in_shell_blocks), re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        command, words = typer.main.get_command(cli.app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", line)) <= known, line


def test_every_config_key_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    keys = [
        key
        for model in (Settings, ServerEntry, TokenSettings, ClientSettings, ApprovalSettings, AuditSettings)
        for key in model.model_fields
    ]
    assert [key for key in keys if f"`{key}`" not in page] == []
    for model in (
        LoggingSettings,
        MetricsSettings,
        NetworkSettings,
        ShutdownSettings,
        SignInSettings,
        ProviderSettings,
        WorkloadSettings,
        AccountSettings,
    ):
        assert [key for key in model.model_fields if not re.search(rf"`(\w+\.)?{key}`", EVERYTHING)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = [] if target.is_dir() else re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            title.replace("`", "").lower().replace(" ", "-") for title in headings
        ]


def test_notes_example_keeps_callers_apart(deploy, monkeypatch):
    (port,), folder = free_ports(1), ROOT / "examples/notes"
    url, notes = (
        f"http://127.0.0.1:{port}/mcp",
        YAML(typ="safe").load(folder / "mcpweir.yaml")["servers"]["notes"],
    )
    weir = deploy(servers={"notes": notes | {"resource": url}}).start()
    monkeypatch.setenv("NOTES_ISSUER", weir.issuer)
    monkeypatch.setenv("NOTES_URL", url)

    async def add_and_read(group):
        weir.browser = weir.browser_of(weir.add_user(group))
        async with connect(url, sign_in_provider(url, MemoryStorage(), weir.visit)) as client:
            await client.call_tool("add_note", {"text": group})
            return (await client.call_tool("read_notes")).structured_content["result"]

    with serving(runpy.run_path(str(folder / "server.py"))["app"], port):
        assert [asyncio.run(add_and_read(group)) for group in ("writers", "readers")] == [["writers"], []]
