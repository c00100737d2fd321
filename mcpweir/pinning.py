"""Read the definitions that the servers offer now, and say how they differ from the pins."""

import asyncio
import contextlib
import difflib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mcpweir.cli.options import operator
from mcpweir.config import Config
from mcpweir.gateways import new_upstream
from mcpweir.state import open_minter
from mcpweir_authz.store import users
from mcpweir_authz.vault.vault import Vault
from mcpweir_core.client.connection import Route, ServerError
from mcpweir_core.client.legacy_server import LegacyServer
from mcpweir_core.client.listing import EVERY_CAPABILITY, list_all
from mcpweir_core.errors import OperatorError, UnavailableError
from mcpweir_core.text import exact, visible
from mcpweir_core.tokens.access_tokens import MACHINE_PREFIX, Caller
from mcpweir_core.wire.messages import Json, member, new_request
from mcpweir_gateway.accounts import AccountUpstream
from mcpweir_gateway.client import Client
from mcpweir_gateway.http_upstream import Mint
from mcpweir_gateway.upstream import Upstream
from mcpweir_policies.definitions import Definition
from mcpweir_policies.pins import ServerPins

_PINNER = "mcpweir/pin"  # no client can have this name
_CALLER = Caller(MACHINE_PREFIX + _PINNER, "machine", MACHINE_PREFIX + _PINNER, client_id=_PINNER)
_AT_ONCE = 8


async def read_servers(
    config: Config, names: list[str], user: str | None = None
) -> dict[str, ServerPins | str]:
    """For each server its definitions, or why they could not be read. `user` lends their accounts."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def read(name: str) -> ServerPins | str:
        try:
            async with turns:
                return await _read(new_upstream(config, name, mint, Path(scratch), vault), lender)
        except (OperatorError, UnavailableError) as error:
            return str(error)
        except ServerError as error:
            return _explained(name, error, Path(scratch))

    async with contextlib.AsyncExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="mcpweir-"))
        is_minting = any(config.settings.servers[name].mint_token for name in names)
        mint = await _minter(config, stack) if is_minting else lambda _caller, _audience: ""
        vault, lender = await _lent_accounts(config, stack, user) if user else (None, _CALLER)
        return dict(zip(names, await asyncio.gather(*map(read, names)), strict=True))


def differences(server: str, old: ServerPins | None, new: ServerPins) -> Iterator[str]:
    before, after = _texts(old or ServerPins()), _texts(new)
    for title in sorted(before.keys() | after.keys()):
        was, now = before.get(title, []), after.get(title, [])
        if was != now:
            yield f"{server}: {'changed' if was and now else 'new' if now else 'removed'} {title}"
            yield from (f"  {line}" for line in list(difflib.unified_diff(was, now, lineterm=""))[3:] if now)


async def _read(upstream: Upstream, lender: Caller) -> ServerPins:
    caller = _CALLER
    if isinstance(upstream, AccountUpstream) and not await upstream.load_token(caller := lender):
        raise OperatorError(f"{lender.name} has connected no account for '{upstream.name}'.")
    found: dict[str, dict[str, Json]] = {"tools": {}, "prompts": {}}
    instructions: set[str] = set()
    # As a client of each era, since a server may define things differently for each.
    for session in ("", "pin"):
        async with upstream.running():
            connection = (await upstream.link(Client(caller, session), EVERY_CAPABILITY)).connection
            greeting = await connection.request(new_request("server/discover", {}), Route())
            discovery = member(greeting.message, "result")
            instructions.update(text for text in [discovery.get("instructions")] if isinstance(text, str))
            for kind, listed in found.items():
                if kind == "tools" or kind in member(discovery, "capabilities"):
                    listed.update(
                        (Definition(each).digest, each) for each in await list_all(connection, kind)
                    )
        if isinstance(connection, LegacyServer):
            break
    tools, prompts = (sorted(listed.values(), key=lambda each: each["name"]) for listed in found.values())
    return ServerPins(instructions=sorted(instructions), tools=tools, prompts=prompts)


def _explained(name: str, error: ServerError, scratch: Path) -> str:
    """The scratch folder is about to go, so a process's last words are shown in place of their path."""
    last_words = "".join(path.read_text(errors="replace") for path in scratch.glob(f"{name.lower()}/*/*.log"))
    is_told_otherwise = str(scratch) in error.cause or error.advice
    detail = visible(last_words[-500:], 500) or ("" if is_told_otherwise else error.cause)
    return f"The server '{name}' {error}{detail and f': {detail}'}\n{error.advice}".rstrip()


async def _lent_accounts(config: Config, stack: contextlib.AsyncExitStack, name: str) -> tuple[Vault, Caller]:
    store, trust, _ = await stack.enter_async_context(open_minter(config))
    user = await store.database.read(users.named, name)
    store.audit.record("account.lent", user=user.id, name=user.name, by=operator())
    return Vault(config.fleet, store, trust), Caller(user.id, "person", user.name)


async def _minter(config: Config, stack: contextlib.AsyncExitStack) -> Mint:
    _, trust, minter = await stack.enter_async_context(open_minter(config))
    claims = {
        "iss": trust.issuer,
        "sub": _CALLER.id,
        "client_id": _PINNER,
        "groups": [],
        "exp": 0,
        "seq": trust.cursor,
    }
    return lambda caller, audience: minter.for_upstream(
        Caller(caller.id, caller.kind, caller.name, claims=claims), audience
    )


def _texts(pins: ServerPins) -> dict[str, list[str]]:
    texts = {"instructions": exact(pins.instructions).split("\n")} if pins.instructions else {}
    for noun, listed in (("tool", pins.tools), ("prompt", pins.prompts)):
        for each in listed:
            in_order = json.loads(json.dumps(each, sort_keys=True))
            texts.setdefault(f"{noun} {exact(each['name'])}", []).extend(
                exact(in_order, always_indent=True).split("\n")
            )
    return texts
