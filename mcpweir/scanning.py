"""Hand each target to the scanner for its kind. Each scanner is loaded only if it has work."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from mcpweir.sandboxing import SandboxOptions
from mcpweir_core.client.command_line import label_of, label_of_url, secrets_of
from mcpweir_core.errors import OperatorError
from mcpweir_core.findings.finding import Report, Rule, Skipped
from mcpweir_core.urls import parse_http_url
from mcpweir_scanners import configs
from mcpweir_scanners.configs.client_config import ServerEntry
from mcpweir_scanners.configs.references import has_reference, with_defaults
from mcpweir_scanners.offering import Offering
from mcpweir_scanners.saved import has_more_pages, read_saved
from mcpweir_scanners.scan import Scan

if TYPE_CHECKING:
    from mcpweir.config import Config
    from mcpweir_policies.pins import ServerPins

T = TypeVar("T")
Visit = Callable[[], Awaitable[tuple[Scan, Offering | None]]]

AT_ONCE = 16
START_SECONDS = 60  # npx and uvx may have to download it
_NOT_ENTERED = {".git", "node_modules", "__pycache__", "site-packages"}


@dataclass(frozen=True)
class ScanOptions(SandboxOptions):
    local: bool = False
    start: bool = False
    token: str = field(default="", repr=False)
    command: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    osv: Sequence[Path] = ()
    all_bandit: bool = False
    timeout: float = 10
    config: Path | None = None


def scan_targets(targets: Sequence[str], options: ScanOptions) -> Report:
    urls = list(dict.fromkeys(each for each in targets if "://" in each))
    if options.token and len(urls) != 1:
        raise OperatorError("--token needs exactly one URL, since a token is for one server.")
    if options.env and not options.command:
        raise OperatorError("--env is for a command after --.")
    if options.asks_for_sandbox and not (options.command or options.start):
        raise OperatorError("The sandbox is for a command after --, or for --start.")
    scanner = Scanner(options)
    scanner.read_paths([Path(each) for each in targets if each not in urls])
    labels = [
        *(scanner.plan_url(url) for url in urls),
        *(each.partition("?")[0] for each in targets if each not in urls),
    ]
    labels += [scanner.plan_command()] if options.command else []
    scanner.finish()
    scan, labels = scanner.scan, labels + ["this user's client configs"] * options.local
    return Report(
        command="scan",
        target=", ".join(labels) if len(labels) < 4 else f"{len(labels)} targets",
        rules=list(scanner.rules.values()),
        findings=scan.findings,
        skipped=list(dict.fromkeys(scan.skipped)),
        errors=scan.errors,
        summary={name: count for name, count in scanner.counts.items() if count},
    )


class Scanner:
    def __init__(self, options: ScanOptions) -> None:
        self.scan = Scan()
        self.rules: dict[str, Rule] = {}
        self.counts = dict.fromkeys(("servers", "tools", "client_configs", "source_trees"), 0)
        self.advisories = configs.load_advisories(options.osv)
        self._options = options
        self._sandbox = options.chosen_sandbox(by_default=False)
        self._offerings: list[Offering] = []
        self._visits: list[Visit] = []
        self._read: set[Path] = set()
        self._names: set[str] = set()
        self._started: set[str] = set()

    @cached_property
    def config(self) -> "Config | None":
        """If it cannot be read, what does not depend on it is still scanned."""
        if self._options.config is None:
            return None
        from mcpweir.config import Config

        return self._unless_unreadable(Config.load, self._options.config)

    @cached_property
    def pins(self) -> "Mapping[str, ServerPins]":
        if self.config is None:
            return {}
        from mcpweir_policies.pins import Lock

        lock = self._unless_unreadable(Lock.load, self.config.policy_files.lock)
        return {name: pins for name in self.config.settings.servers if lock and (pins := lock.pins_of(name))}

    def _unless_unreadable(self, read: Callable[[Path], T], path: Path) -> T | None:
        try:
            return read(path)
        except OperatorError as error:
            self.scan.errors.append(str(error))
            return None

    def read_paths(self, paths: Iterable[Path]) -> None:
        """A path that cannot be read is an error of the report, and the others go on."""
        if self._options.local and not configs.local_config_paths():
            self.scan.skipped.append(Skipped("--local", "No client config was found for this user."))
        for path in (*paths, *(configs.local_config_paths() if self._options.local else ())):
            if os.path.isdir(path):  # noqa: PTH112
                self._read_source(path)
                self._read_configs_in(path)
            elif path.suffix.lower() == ".py":
                self._read_source(path)
            elif "?" in str(path) and not os.path.exists(path):  # noqa: PTH110
                self.scan.errors.append(
                    f"{str(path).partition('?')[0]}: a URL must start with http:// or https://."
                )
            else:
                self._read_file(path, is_named=not configs.is_config_name(path))

    def plan_url(self, url: str) -> str:
        """Return its name: that in the config, or else the URL without any key."""
        from mcpweir_scanners import live

        try:
            parts = parse_http_url(url)
        except ValueError as error:
            self.scan.errors.append(f"The URL of a target {error}.")
            return "a URL"
        settings = self.config.settings if self.config else None
        entries = settings.servers.items() if settings else ()
        name = next(
            (name for name, entry in entries if url in (entry.upstream, entry.resource)),
            label_of_url(parts),
        )
        issuers = [settings.issuer] if settings else []
        options = self._options
        self._visits.append(
            partial(live.scan_url, url, name, token=options.token, issuers=issuers, timeout=options.timeout)
        )
        return name

    def plan_command(self) -> str:
        from mcpweir_scanners import live

        command, env = self._options.command, self._options.env
        name, timeout = label_of(command), max(self._options.timeout, START_SECONDS)
        self._visits.append(
            partial(
                live.scan_command,
                command,
                env,
                name,
                sandbox=self._sandbox,
                secrets=secrets_of(command, env),
                timeout=timeout,
            )
        )
        return name

    def finish(self) -> None:
        if self._visits:
            from mcpweir.signals import run_until_signalled
            from mcpweir_scanners import live

            for scan, offering in run_until_signalled(visit_all(self._visits)):
                self._add(live.RULES, scan)
                self._offerings += [offering] if offering else []
        self.counts["servers"] += len(self._visits)
        if self._offerings:
            from mcpweir_scanners import definitions

            self.counts["tools"] = sum(len(each.tools) for each in self._offerings)
            self._add(
                definitions.RULES,
                definitions.scan_definitions(self._offerings, self.pins),
            )

    def _add(self, rules: Iterable[Rule], scan: Scan) -> None:
        self.rules |= {rule.id: rule for rule in rules}
        self.scan += scan

    def _read_source(self, path: Path) -> None:
        from mcpweir_scanners import source

        if not path.exists():
            self.scan.errors.append(f"{path}: no such file.")
            return
        self.counts["source_trees"] += 1
        self._add(source.RULES, source.scan_source(path, all_bandit=self._options.all_bandit))

    def _read_configs_in(self, folder: Path) -> None:
        def note(error: OSError) -> None:
            self.scan.errors.append(f"{error.filename}: cannot be read: {error.strerror}.")

        for root, folders, files in os.walk(folder, onerror=note):
            inner = [Path(root, each) for each in sorted(folders) if each not in _NOT_ENTERED]
            folders[:] = [each.name for each in inner if not (each / "pyvenv.cfg").exists()]
            self.scan.skipped += [
                Skipped(f"folder {each}", "Links are not followed.") for each in inner if each.is_symlink()
            ]
            for path in filter(configs.is_config_name, (Path(root, name) for name in sorted(files))):
                if path.is_file():
                    self._read_file(path, is_named=False)
                else:  # a pipe would never end
                    self.scan.errors.append(f"{path}: is not a regular file.")

    def _read_file(self, path: Path, *, is_named: bool) -> None:
        """A file that was only found, or that has a config's name, may well hold no servers."""
        if (real := Path(os.path.realpath(path))) in self._read:
            return
        self._read.add(real)
        errors = len(self.scan.errors)
        document = self._unless_unreadable(configs.read_document, path)
        if len(self.scan.errors) > errors:
            return
        if config := self._unless_unreadable(partial(configs.read_config, document=document), path):
            self._read_config(config)
        if offering := self._unless_unreadable(partial(read_saved, document=document), path):
            self._offerings.append(replace(offering, server=self._unique(offering.server, path)))
            if has_more_pages(document):
                self.scan.skipped.append(
                    Skipped("definitions", "Its later pages were not saved.", offering.server)
                )
        if config or offering or len(self.scan.errors) > errors:
            return
        if is_named:
            self.scan.errors.append(f"{path}: is neither a saved tools/list result nor a client config.")
        else:
            self.scan.skipped.append(Skipped(f"file {path}", "It holds no servers."))

    def _unique(self, name: str, path: Path) -> str:
        """Two of one name are still two servers."""
        unique = f"{name} in {path}" if name in self._names else name
        self._names.add(unique)
        return unique

    def _read_config(self, config: "configs.ClientConfig") -> None:
        fleet = [server.resource for server in self.config.fleet.servers.values()] if self.config else None
        self.counts["client_configs"] += 1
        self._add(configs.RULES, configs.scan_config(config, fleet, self.advisories))
        entries = [each for each in config.servers if not each.disabled]
        if entries and not self._options.start:
            reason = "The servers in client configs were not started or contacted. --start does that."
            self.scan.skipped.append(Skipped("definitions", reason))
        for entry in entries if self._options.start else ():
            self._plan_entry(entry)

    def _plan_entry(self, entry: ServerEntry) -> None:
        """References are not filled in, or a file from anywhere could send this user's variables out."""
        from mcpweir_scanners import live

        command, url = [*map(with_defaults, entry.command)], with_defaults(entry.url)
        env, headers = (
            {key: with_defaults(text) for key, text in each.items()} for each in (entry.env, entry.headers)
        )
        env, headers = (
            {key: text for key, text in each.items() if not has_reference(text)} for each in (env, headers)
        )
        folder = with_defaults(entry.cwd).replace("${workspaceFolder}", ".") if command else ""
        if (identity := repr((command, folder, url, env, headers))) in self._started:
            return
        self._started.add(identity)
        timeout, secrets = self._options.timeout, [*entry.secrets, *secrets_of(command, env)]
        name = self._unique(entry.name, Path(entry.location.file))
        if not (command or url) or any(map(has_reference, [*command, folder, url])):
            reason = "It was not started: it has no command or URL, or a variable in one or in `cwd`."
            self.scan.skipped.append(Skipped("definitions", reason, name))
        elif command:
            timeout = max(timeout, START_SECONDS)
            self._visits.append(
                partial(
                    live.scan_command,
                    command,
                    env,
                    name,
                    folder=Path(os.path.expanduser(folder)).absolute(),  # noqa: PTH111
                    sandbox=self._sandbox,
                    secrets=secrets,
                    timeout=timeout,
                )
            )
        else:
            self._visits.append(
                partial(live.scan_url, url, name, headers=headers, secrets=secrets, timeout=timeout)
            )


async def visit_all(visits: Sequence[Visit]) -> list[tuple[Scan, Offering | None]]:
    import asyncio

    turns = asyncio.Semaphore(AT_ONCE)

    async def in_turn(visit: Visit) -> tuple[Scan, Offering | None]:
        async with turns:
            return await visit()

    return await asyncio.gather(*map(in_turn, visits))
