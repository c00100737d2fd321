"""Where the `policy` commands get their policy, their tool definitions and their caller."""

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options

if TYPE_CHECKING:
    from mcpweir_core.tokens.access_tokens import Caller
    from mcpweir_core.yaml_file import YamlFile
    from mcpweir_policies.checking import CheckedServer
    from mcpweir_policies.pins import ServerPins
    from mcpweir_policies.standalone import PolicyEngine

PolicyPath = Annotated[Path | None, typer.Option("--policy", help="By default, the config's policy.")]
ToolsPath = Annotated[
    Path | None, typer.Option("--tools", help="A saved tools/list result, in place of mcpweir.lock.")
]
Groups = Annotated[list[str] | None, typer.Option("--group", help="A group of the caller. Repeatable.")]


class PolicyInputs:
    def __init__(self, config: Path, policy: Path | None, tools: Path | None) -> None:
        from mcpweir.config import Config

        self._config: Config | None = None
        self._tools = tools
        has_config = config != options.DEFAULT_CONFIG or config.exists()
        if policy is None or (tools is None and has_config):
            self._config = Config.load(config)
            policy = policy or self._config.policy_files.policy
        self.policy_path = policy

    def engine(self) -> "PolicyEngine":
        from mcpweir_policies.engine import Policy
        from mcpweir_policies.standalone import PolicyEngine

        policy = Policy.load(self.policy_path, self._config.behind_gateway if self._config else None)
        return PolicyEngine(policy, {name: pins.tools for name, pins in self._pins.items()})

    def servers(self, source: "YamlFile") -> dict[str, "CheckedServer"]:
        """With no config, they are the servers that the policy itself names."""
        from mcpweir_policies.checking import CheckedServer
        from mcpweir_policies.policy_file import PolicyFile
        from mcpweir_policies.standalone import ANY_SERVER

        scopes: Mapping[str, Collection[str] | None]
        if self._config:
            scopes = {
                name: self._config.settings.servers[name].scopes for name in self._config.behind_gateway
            }
        else:
            selectors = (selector for _, selector in source.parse(PolicyFile).selectors())
            scopes = dict.fromkeys(
                text.partition("/")[0] for each in selectors for _, _, text in each.patterns()
            )
        entries = self._config.settings.servers if self._config else {}
        pins, at_urls = self._pins, {name for name, entry in entries.items() if entry.upstream}
        return {
            name: CheckedServer(pins.get(name, pins.get(ANY_SERVER)), each, name in at_urls)
            for name, each in scopes.items()
        }

    @cached_property
    def _pins(self) -> dict[str, "ServerPins"]:
        from mcpweir_policies.pins import Lock, ServerPins
        from mcpweir_policies.replay import read_tools
        from mcpweir_policies.standalone import ANY_SERVER

        if self._tools or not self._config:
            return {ANY_SERVER: ServerPins(tools=read_tools(self._tools))} if self._tools else {}
        lock = Lock.load(self._config.policy_files.lock)
        return {name: pins for name in self._config.behind_gateway if (pins := lock.pins_of(name))}


def caller_from(
    config: Path, user: str | None, client: str | None, groups: list[str] | None, scopes: list[str] | None
) -> "Caller":
    """With groups, the caller is made up. Without, a named one comes from the database."""
    from mcpweir_policies.cases import User

    described: dict[str, object] = {
        "name": user or client,
        "client": client,
        "groups": groups,
        "scopes": scopes,
    }
    described["kind"] = "machine" if client and not user else "person"
    if (user or client) and not groups:
        from mcpweir_authz.store import clients, users

        with options.opened(config) as (_, store), store.database.connection() as connection:
            if user:
                stored = users.named(connection, user)
                described |= {"id": stored.id, "name": stored.name, "groups": stored.groups}
            else:
                described["groups"] = list(clients.named(connection, str(client)).profile.groups)
    return User.model_validate({key: value for key, value in described.items() if value}).caller
