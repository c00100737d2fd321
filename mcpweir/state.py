"""Find the database and the master key that a config stands for."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from mcpweir.config import Config
from mcpweir.restore_guard import RestoreGuard
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.minting import Minter
from mcpweir_authz.store.opening import open_store
from mcpweir_core.concurrency import in_background
from mcpweir_core.encoding import digest
from mcpweir_core.errors import NoDatabaseError, OperatorError
from mcpweir_core.lasting_id import lasting_id
from mcpweir_core.storage.master_key import VARIABLE, MasterKey
from mcpweir_core.storage.store import Store


def open_state(config: Config, *, create: bool = True) -> Store:
    """Without `create`, an empty database is an error: revoking in it would seem to work, and do nothing."""
    url, given_key = config.database_url, _given_key(config)
    is_sqlite = url.drivername == "sqlite"
    place = url.database if is_sqlite else f"{url.host}/{url.database}"
    absent = NoDatabaseError(
        f"There is no mcpweir database at {place}. Run this where the server keeps its own."
    )

    def master_key(is_new: bool) -> MasterKey:
        if is_new and not create:
            raise absent
        return given_key or master_key_of(config, create=is_new)

    if is_sqlite and not create and not Path(str(url.database)).exists():
        raise absent
    make_state_folder(config)
    try:
        store = open_store(
            url, master_key, config.audit_folder, config.settings.audit_log.rotate_at_mib << 20
        )
    except OSError as error:
        raise OperatorError(
            f"{error.filename}: {error.strerror}. Check that its folder exists and is yours."
        ) from None
    with contextlib.suppress(OSError):  # a replica may have no disk for anything but its log
        replica = lasting_id(config.state_folder / "replica-id")
        store.audit.folder_id = digest(f"{replica} {config.settings.audit_log.folder}")[:12]
    RestoreGuard(config, store).check()
    return store


def master_key_of(config: Config, *, create: bool) -> MasterKey:
    return _given_key(config) or MasterKey.from_file(config.state_folder / "master.key", create=create)


def make_state_folder(config: Config) -> None:
    with contextlib.suppress(OSError):  # reported later, if the folder turns out to be needed
        config.state_folder.mkdir(mode=0o700)
        (config.state_folder / ".gitignore").write_text("*\n")


def _given_key(config: Config) -> MasterKey | None:
    key = MasterKey.from_environment()
    if key is None and config.database_url.drivername != "sqlite":
        raise OperatorError(f"PostgreSQL needs {VARIABLE}, so that every replica has the same master key.")
    return key


@contextlib.asynccontextmanager
async def open_minter(config: Config) -> AsyncIterator[tuple[Store, DatabaseTrust, Minter]]:
    """For a command that calls a server with tokens of its own."""
    with contextlib.closing(open_state(config, create=False)) as store:
        trust = DatabaseTrust(config.settings.issuer, store)
        async with in_background(trust.follow()):
            await trust.catch_up()
            yield store, trust, Minter(trust, config.settings.tokens)
