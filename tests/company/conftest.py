import pytest

from tests.support.provider import running_provider
from tests.support.recording import recording


@pytest.fixture(scope="session")
def provider(tmp_path_factory):
    with running_provider(tmp_path_factory.mktemp("provider")) as provider:
        yield provider


@pytest.fixture
def steered(provider):
    """For a test that changes how the provider behaves."""
    yield provider
    provider.control(failing=[], lifetime=3600)


@pytest.fixture(scope="module")
def upstream():
    with recording({"read": {"type": "object"}, "write": {"type": "object"}}) as upstream:
        yield upstream
