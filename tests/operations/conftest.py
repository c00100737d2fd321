import pytest

from mcpweir.operations import master_key_rotation
from mcpweir_core import egress


@pytest.fixture(autouse=True)
def no_pause_for_servers(monkeypatch):
    monkeypatch.setattr(master_key_rotation, "ADOPTION_SECONDS", 0)


@pytest.fixture(autouse=True)
def usual_egress():
    """Loading a config sets it for the whole process."""
    before = egress.current()
    yield
    egress.use(before)
