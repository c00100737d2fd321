import pytest

from mcpweir_core import egress


@pytest.fixture(autouse=True)
def usual_egress():
    """Loading a config sets it for the whole process."""
    before = egress.current()
    yield
    egress.use(before)
