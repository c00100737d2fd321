"""The policy and the pins in force, which follow their files."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from mcpweir_core.errors import OperatorError, UnavailableError
from mcpweir_core.storage.store import Store
from mcpweir_policies import approvals
from mcpweir_policies.engine import Policy
from mcpweir_policies.files import PolicyFiles
from mcpweir_policies.ledger import Ledger
from mcpweir_policies.pins import Lock
from mcpweir_policies.policy_file import PolicyFile

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2

Stamp = tuple[int, int, int, int] | None


class InForce:
    """A request reads each attribute once, and so sees one version of each file."""

    def __init__(self, files: PolicyFiles) -> None:
        self._files = files
        self._loaders: list[tuple[Path, Callable[[], None]]] = []
        self.policy = Policy(PolicyFile(version=1, rules=[]))
        self.candidate: Policy | None = None
        self.lock = Lock(version=1, servers={})
        self._ledgers: tuple[Policy, Policy | None, list[Ledger]] | None = None
        if files.servers:
            self._loaders += [(files.policy, self._load_policy), (files.lock, self._load_lock)]
            self._loaders += [(files.candidate, self._load_candidate)] if files.candidate else []
        self._stamps = [_stamp(path) for path, _ in self._loaders]
        for _, load in self._loaders:
            load()

    def ledgers(self, store: Store) -> list[Ledger]:
        """That of the policy in force, then those of the policies that only log."""
        policy, candidate = self.policy, self.candidate
        if self._ledgers is None or self._ledgers[:2] != (policy, candidate):
            named = {"enforced": policy, "trial": policy.trial, "candidate": candidate}
            ledgers = [Ledger(each, store.master_key, name) for name, each in named.items() if each]
            self._ledgers = policy, candidate, ledgers
        return self._ledgers[2]

    async def follow(self, store: Store) -> None:
        seen, cleared_for = list(self._stamps), None
        while self._loaders:
            if cleared_for != (current := self.policy.digest):
                with contextlib.suppress(UnavailableError):  # they would not pass anyway, but still be listed
                    await store.database.write(approvals.end_outdated, current, cleared_for)
                    cleared_for = current
            await asyncio.sleep(_POLL_SECONDS)
            for index, (path, load) in enumerate(self._loaders):
                # Half a file can be a valid policy without its denials, so it must first stop changing.
                stamp, earlier = _stamp(path), seen[index]
                seen[index] = stamp
                if stamp == earlier and stamp != self._stamps[index]:
                    self._stamps[index] = stamp
                    await _reload(path, load, store)

    def _load_policy(self) -> None:
        self.policy = Policy.load(self._files.policy, self._files.servers)

    def _load_candidate(self) -> None:
        if self._files.candidate:
            candidate = Policy.load(self._files.candidate, self._files.servers)
            self.candidate = candidate.trial or candidate

    def _load_lock(self) -> None:
        if self.lock.servers and not self._files.lock.exists():
            raise OperatorError(f"{self._files.lock}: is gone. To serve without pins, restart.")
        self.lock = Lock.load(self._files.lock)


async def _reload(path: Path, load: Callable[[], None], store: Store) -> None:
    try:
        await asyncio.to_thread(load)
    except Exception as error:  # whatever is wrong with this version, the next one must still be read
        log.error("The last good %s stays in force, since the new one is broken:\n%s", path.name, error)
        store.audit.note("policy.rejected", file=path.name)
    else:
        log.info("Reloaded %s", path)
        store.audit.note("policy.reloaded", file=path.name)


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
