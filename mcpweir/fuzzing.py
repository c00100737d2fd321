"""Set up a campaign from what a user gives, for the command and for tests."""

import contextlib
import re
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mcpweir.cli.reports import token_in
from mcpweir.sandboxing import SandboxOptions
from mcpweir_core.client.command_line import secrets_in_url, secrets_of
from mcpweir_core.errors import OperatorError
from mcpweir_core.findings.json_report import read_findings
from mcpweir_core.urls import parse_http_url
from mcpweir_core.yaml_file import nearest
from mcpweir_fuzz import stored
from mcpweir_fuzz.campaign import Plan
from mcpweir_fuzz.checks import CHECKS
from mcpweir_fuzz.corpus import Corpus
from mcpweir_fuzz.proofs import Check
from mcpweir_fuzz.settings import CampaignFile, IdentityEntry, Limits
from mcpweir_fuzz.shielding.emitting import Emission
from mcpweir_fuzz.steps import Experiment
from mcpweir_fuzz.targets.hooks import run_hook
from mcpweir_fuzz.targets.identities import Identities, Identity
from mcpweir_fuzz.targets.process import ProcessTarget
from mcpweir_fuzz.targets.url import UrlTarget

REMOTE_RATE = 10


@dataclass(frozen=True)
class FuzzOptions(SandboxOptions):
    """As the options of `mcpweir fuzz`, but `identities` and `foreign_token` hold the tokens themselves."""

    seed: int | None = None
    max_time: float = 60
    max_sequences: int | None = None
    timeout: float | None = None
    rate: float | None = None
    allow_remote: bool = False
    identities: Mapping[str, str] = field(default_factory=dict, repr=False)
    foreign_token: str | None = field(default=None, repr=False)
    groups: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    checks: Sequence[str] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    campaign: str | Path | None = None
    corpus: str | Path | None = None
    replay: str | Path | None = None
    emit_policy: str | Path | None = None
    server_name: str | None = None


@contextlib.asynccontextmanager
async def planned(target: str | Sequence[str | Path], options: FuzzOptions) -> AsyncIterator[Plan]:
    """A string is a URL or the name of a server in the config, and a list is a command."""
    file = CampaignFile.load(Path(options.campaign)) if options.campaign else CampaignFile()
    named = {"include": [*file.include, *options.include], "exclude": [*file.exclude, *options.exclude]}
    file, folder = file.model_copy(update=named), Path(options.campaign or ".").parent
    replays = _replays(Path(options.replay), _checks(options.checks)) if options.replay else ()
    seed = secrets.randbelow(10**6) if options.seed is None else options.seed
    limits = partial(Limits, seed, options.max_time, options.max_sequences, options.timeout)
    plan = partial(
        Plan,
        file=file,
        checks=_checks(options.checks),
        replays=replays,
        emission=_emission(options),
        corpus=Corpus(Path(options.corpus) if options.corpus else None),
    )
    users, foreign = _given_identities(options, file, folder)
    if not isinstance(target, str):
        if users or foreign or file.hooks.model_fields_set:
            raise OperatorError(
                "A stdio server has one user and needs no hooks. Remove those, or give a URL."
            )
        command = [*map(str, target)]
        identities = Identities(other_secrets=secrets_of(command, options.env))
        process = ProcessTarget(
            command, options.env, identities.secrets, options.chosen_sandbox(by_default=True)
        )
        yield plan(process, identities, limits=limits(options.rate))
        return
    if options.env:
        raise OperatorError("--env is for a command. A server at a URL has its own environment.")
    if options.asks_for_sandbox:
        raise OperatorError("The sandbox is for a command. A server at a URL is already running.")
    from mcpweir import fuzz_identities

    server = fuzz_identities.configured_server(target, options.config)
    url = server.url if server else target
    if (
        server
        and options.emit_policy
        and _is_same(Path(options.emit_policy), server.config.policy_files.policy)
    ):
        raise OperatorError(
            "--emit-policy: that policy is in force. A campaign through it cannot see the faults that it "
            "closes, so its shields would be lost. Name a new file, and merge the two."
        )
    is_remote = not all(_is_loopback(each) for each in (url, *(server.behind if server else ())))
    if is_remote and not options.allow_remote:
        raise OperatorError(
            "The server is not on loopback, and a campaign writes to it. "
            "If it is yours to test, add --allow-remote."
        )
    if (users or foreign or server) and not (url.lower().startswith("https:") or _is_loopback(url)):
        raise OperatorError(
            "Tokens are not sent over plain HTTP beyond loopback. Use the server's https URL."
        )
    async with contextlib.AsyncExitStack() as stack:
        if server and not users:
            users, minted = await stack.enter_async_context(fuzz_identities.minted(server, options.groups))
            foreign = foreign or minted
        identities = Identities(users, foreign, secrets_in_url(url))
        rate = options.rate or (REMOTE_RATE if is_remote else None)
        name = server.name if server else None
        yield plan(
            UrlTarget(url, identities, file.hooks, folder), identities, limits=limits(rate), server=name
        )


def _emission(options: FuzzOptions) -> Emission | None:
    if options.emit_policy is None:
        if options.server_name is not None:
            raise OperatorError("--server-name is for the rules of --emit-policy.")
        return None
    if options.replay:
        raise OperatorError(
            "--emit-policy needs a whole campaign, since a replay learns nothing of the server."
        )
    if options.server_name is not None and not re.fullmatch(r"[A-Za-z0-9_.-]+", options.server_name):
        raise OperatorError("--server-name must be the name of a server in mcpweir.yaml, such as shop.")
    return Emission(Path(options.emit_policy), options.server_name or "*")


def _is_same(path: Path, other: Path) -> bool:
    return path.resolve() == other.resolve()


def _is_loopback(url: str) -> bool:
    try:
        return parse_http_url(url).is_loopback
    except ValueError as error:
        raise OperatorError(f"The URL {error}.") from None


def _given_identities(
    options: FuzzOptions, file: CampaignFile, folder: Path
) -> tuple[list[Identity], Identity | None]:
    def from_file(name: str, entry: IdentityEntry) -> Identity:
        if entry.token_command:
            return Identity(
                name, renew=partial(run_hook, f"token_command of {name}", entry.token_command, folder)
            )
        return Identity(name, token_in(str(entry.token_env), name))

    users = [Identity(name, token) for name, token in options.identities.items()]
    users += [
        from_file(name, entry) for name, entry in file.identities.items() if name not in options.identities
    ]
    for user in users if file.hooks.revoke else ():
        user.revoke = partial(_revoke, file.hooks.revoke or [], folder, user.name)
    name = "another server's token"
    if options.foreign_token is not None:
        return users, Identity(name, options.foreign_token)
    return users, from_file(name, file.foreign_token) if file.foreign_token else None


async def _revoke(command: Sequence[str], folder: Path, name: str, token: str) -> None:
    await run_hook("revoke hook", command, folder, MCPWEIR_IDENTITY=name, MCPWEIR_TOKEN=token)


def _checks(names: Sequence[str]) -> list[Check]:
    known = [check.rule.id for check in CHECKS]
    for name in (each for each in names if each.lower() not in known):
        raise OperatorError(f"There is no check {name!r}. {nearest(name, known)}")
    return [check for check in CHECKS if not names or check.rule.id in map(str.lower, names)]


def _replays(path: Path, checks: Sequence[Check]) -> list[tuple[str, Experiment]]:
    known = {check.rule.id for check in checks}
    findings = [each for each in read_findings(path) if each["check"] in known]
    if not findings:
        raise OperatorError(f"{path}: holds no finding of the checks that are to run.")
    try:
        return [(each["check"], stored.load(each.get("replay"))) for each in findings]
    except ValueError as error:
        raise OperatorError(f"{path}: a finding cannot be replayed: {error}.") from None
