import pytest

from mcpweir_core.sandbox.bubblewrap import NoSandboxError, require_bubblewrap
from tests.support import programs


@pytest.fixture(scope="package", autouse=True)
def bubblewrap():
    try:
        require_bubblewrap()
    except NoSandboxError as error:
        programs.missing(str(error))
