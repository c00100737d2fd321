"""Find the database and the master key that a config stands for."""

from mcpweir.config import Config
from mcpweir_authz.store.opening import Store, open_store
from mcpweir_core.errors import OperatorError
from mcpweir_core.storage.master_key import VARIABLE, MasterKey


def open_state(config: Config) -> Store:
    url, given_key, folder = config.database_url, MasterKey.from_environment(), config.state_folder
    if url.drivername != "sqlite" and given_key is None:
        raise OperatorError(f"PostgreSQL needs {VARIABLE}, so that every replica has the same master key.")

    def master_key(is_new: bool) -> MasterKey:
        return given_key or MasterKey.from_file(folder / "master.key", create=is_new)

    try:
        if (given_key is None or config.settings.database is None) and not folder.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        return open_store(url, master_key)
    except OSError as error:
        raise OperatorError(
            f"{error.filename}: {error.strerror}. Check that it exists and is yours."
        ) from None
