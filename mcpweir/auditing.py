"""Scan every server of the config, gather its facts, and judge the fleet."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from mcpweir.config import Config
from mcpweir.sandboxing import is_sandboxed, sandbox_of
from mcpweir.scanning import START_SECONDS, Scanner, ScanOptions, visit_all
from mcpweir.signals import run_until_signalled
from mcpweir.temporary_clients import TemporaryClients, temporary_clients
from mcpweir_core.client.command_line import secrets_of
from mcpweir_core.errors import NoDatabaseError, OperatorError
from mcpweir_core.findings.finding import Report, Rule, Skipped
from mcpweir_core.urls import parse_http_url
from mcpweir_core.wire.messages import Json, member
from mcpweir_policies.access import roles_on, widest_access
from mcpweir_policies.decisions import Hints, Target
from mcpweir_policies.definitions import Definition
from mcpweir_policies.engine import Policy
from mcpweir_policies.pins import ServerPins
from mcpweir_policies.policy_file import PolicyFile
from mcpweir_scanners import configs, definitions, live, source
from mcpweir_scanners.audit.grid import audit_report
from mcpweir_scanners.audit.plan import requirements_of
from mcpweir_scanners.audit.subject import CLIENTS, Subject
from mcpweir_scanners.offering import Offering
from mcpweir_scanners.scan import Scan

_CHECKS = [*live.RULES, *definitions.RULES, *configs.RULES, *source.RULES]
_OF_COMMANDS = [rule for rule in configs.RULES if rule.id in ("config-unpinned", "config-advisory")]


def audit_fleet(client_configs: Sequence[Path], packs: Sequence[str], options: ScanOptions) -> Report:
    scanner = Scanner(options)
    config = scanner.config
    if config is None or not config.settings.servers:
        raise OperatorError("\n".join(scanner.scan.errors) or f"{options.config} has no servers to audit.")
    if CLIENTS in config.settings.servers:
        raise OperatorError(f"An audit keeps the name {CLIENTS!r} for itself. Rename that server.")
    policy, names = _policy_of(config), list(config.settings.servers)
    requirements = requirements_of(policy.file.audit, packs, [rule.id for rule in _CHECKS], [*names, CLIENTS])
    pins, subjects, offerings = scanner.pins, {name: Subject(name) for name in names}, list[Offering]()
    for subject, (scan, offering) in zip(
        subjects.values(), run_until_signalled(_visit_fleet(config, options)), strict=True
    ):
        scan.skipped += _unchecked(live.RULES, "It could not be read.", subject.name) if scan.errors else []
        subject.add(live.RULES, scan)
        subject.scan.facts |= _configured_facts(config, subject.name, is_pinned=subject.name in pins)
        if subject.scan.facts.get("issuer") == config.settings.issuer:
            subject.scan.facts["token_lifetime"] = config.settings.tokens.access_lifetime
        _read_files(scanner, config, subject)
        if offering:
            offerings.append(offering)
            gateway = policy if subject.name in config.behind_gateway else None
            subject.tools = [
                _tool_facts(offering.server, each, gateway, pins.get(subject.name)) for each in offering.tools
            ]
        is_whole = not any(each.check == "definitions" for each in scan.skipped)
        unread = _unchecked(definitions.RULES, "Its definitions could not be read.", subject.name)
        subject.add(definitions.RULES, Scan(skipped=[] if offering and is_whole else unread))
    _share_out(definitions.scan_definitions(offerings, pins), subjects)
    rows = [*subjects.values(), _clients(scanner, client_configs)]
    today = datetime.now(UTC).date()
    return audit_report(config.settings.name, rows, requirements, _CHECKS, policy.file.audit.waivers, today)


def _unchecked(rules: Sequence[Rule], reason: str, server: str) -> list[Skipped]:
    return [Skipped(rule.id, reason, server) for rule in rules]


def _policy_of(config: Config) -> Policy:
    files = config.policy_files
    if files.servers or files.policy.exists():
        return Policy.load(files.policy, files.servers)
    return Policy(PolicyFile(version=1, rules=[]))


async def _visit_fleet(config: Config, options: ScanOptions) -> list[tuple[Scan, Offering | None]]:
    async with contextlib.AsyncExitStack() as stack:
        clients = None
        if any(each.resource or each.mint_token for each in config.settings.servers.values()):
            with contextlib.suppress(NoDatabaseError):  # what needs a token is then listed as skipped
                clients = await stack.enter_async_context(temporary_clients(config, "audit"))
        return await visit_all(
            [partial(_visit, config, name, clients, options.timeout) for name in config.settings.servers]
        )


async def _visit(
    config: Config, name: str, clients: TemporaryClients | None, timeout: float
) -> tuple[Scan, Offering | None]:
    entry, server = config.settings.servers[name], config.fleet.servers[name]
    if entry.command:
        env, patience = entry.environment, max(timeout, START_SECONDS)
        folder = config.path.parent.absolute()
        try:
            sandbox = sandbox_of(config, name)
        except OperatorError as error:
            return Scan(errors=[str(error)]), None
        return await live.scan_command(
            entry.command,
            env,
            name,
            folder=folder,
            sandbox=sandbox,
            secrets=secrets_of(entry.command, env),
            timeout=patience,
        )
    url, token = str(entry.upstream or entry.resource), ""
    if clients and (entry.resource or entry.mint_token):
        token = await clients.issue("auditor", replace(server, resource=url), (), server.default_scopes)
    issuers = [config.settings.issuer]
    return await live.scan_url(
        url,
        name,
        token=token,
        headers=entry.headers,
        issuers=issuers,
        is_upstream=entry.is_behind_gateway,
        timeout=timeout,
    )


def _configured_facts(config: Config, name: str, *, is_pinned: bool) -> Json:
    settings, entry = config.settings, config.settings.servers[name]
    facts = {
        "name": name,
        "behind_gateway": entry.is_behind_gateway,
        "pinned": is_pinned,
        "shared": entry.shared,
        "sandboxed": is_sandboxed(config, name),
        "scopes": list(entry.scopes),
        "groups": list(entry.groups or ()),
    }
    if not entry.is_behind_gateway:
        return facts
    # Clients meet the gateway, so these are its facts and not the upstream's.
    issuer = parse_http_url(settings.issuer)
    return facts | {
        **dict.fromkeys(("needs_token", "checks_origin", "pkce", "iss_parameter", "revocation"), True),
        "issuer": settings.issuer,
        "client_documents": settings.clients.documents,
        "is_loopback": issuer.is_loopback,
        "uses_tls": issuer.scheme == "https",
    }


def _tool_facts(server: str, listed: Json, gateway: Policy | None, pins: ServerPins | None) -> Json:
    """The policy sees a tool's hints only once it is pinned. One that differs from its pin is withheld."""
    definition = Definition(listed)
    declared, hints = definition.pinned_hints, pins.hints_of("tools", definition) if pins else Hints()
    target = Target(server, "tools", definition.name, hints or Hints())
    roles = roles_on(gateway, target) if gateway else set()
    return {
        "name": definition.name,
        **{key: getattr(declared, key) for key in ("read_only", "destructive", "open_world")},
        "access": "allow" if gateway is None else widest_access(gateway, target) if hints else "deny",
        "annotated": bool(member(listed, "annotations").keys() & {"readOnlyHint", "destructiveHint"}),
        "limited": "limit" in roles,
        "owner_checked": bool(roles & {"takes", "releases"}),
        "list_filtered": "lists" in roles,
        "input_tightened": "input" in roles,
        "one_at_a_time": "one_at_a_time" in roles,
        "flow_guarded": bool(roles & {"destination", "sensitive"}),
    }


def _read_files(scanner: Scanner, config: Config, subject: Subject) -> None:
    """Its command, as if it stood in a client's config, and its source."""
    entry = config.settings.servers[subject.name]
    if entry.command:
        document = {"mcpServers": {subject.name: {"command": entry.command[0], "args": entry.command[1:]}}}
        as_client = configs.read_config(config.path, document)
        found = configs.scan_config(as_client, None, scanner.advisories).findings if as_client else []
        ids = {rule.id for rule in _OF_COMMANDS}
        subject.add(_OF_COMMANDS, Scan([each for each in found if each.check in ids]))
    if entry.source and not (config.path.parent / entry.source).exists():
        scan = Scan(errors=[f"{subject.name}: its source, {entry.source}, does not exist."])
    elif entry.source:
        scan = source.scan_source(config.path.parent / entry.source)
    else:
        scan = Scan(skipped=_unchecked(source.RULES, "It has no `source:` in the config.", subject.name))
    if scan.errors or any(each.check == "source" for each in scan.skipped):
        scan.skipped += _unchecked(source.RULES, "Not all of its source was read.", subject.name)
    findings = [replace(each, server=subject.name) for each in scan.findings]
    subject.add(
        source.RULES,
        Scan(findings, [each._replace(server=subject.name) for each in scan.skipped], scan.errors),
    )


def _share_out(scan: Scan, subjects: dict[str, Subject]) -> None:
    """What concerns no single server concerns each."""
    next(iter(subjects.values())).scan.errors += scan.errors
    for name, subject in subjects.items():
        subject.scan.findings += [each for each in scan.findings if each.server == name]
        subject.scan.findings += [replace(each, server=name) for each in scan.findings if each.server is None]
        subject.scan.skipped += [
            each._replace(server=name) for each in scan.skipped if each.server in (name, None)
        ]


def _clients(scanner: Scanner, paths: Sequence[Path]) -> Subject:
    subject = Subject(CLIENTS)
    scanner.read_paths(paths)
    scanner.finish()
    subject.add(configs.RULES, scanner.scan)
    subject.scan.skipped = [
        each for each in dict.fromkeys(subject.scan.skipped) if each.check != "definitions"
    ]
    if subject.scan.errors or not scanner.counts["client_configs"]:
        reason = (
            "One could not be read." if subject.scan.errors else "None was given. Name them, or add --local."
        )
        subject.scan.skipped += _unchecked(configs.RULES, reason, CLIENTS)
    return subject
