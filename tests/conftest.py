import contextlib
import functools
import secrets
import time

import pytest
import time_machine
import trustme
import typer.testing
from argon2 import PasswordHasher, profiles
from hypothesis import HealthCheck, settings

from mcpweir_authz import passwords
from tests.support.deployment import Deployment
from tests.support.postgresql import create_database, postgresql
from tests.support.replicas import Replicas
from tests.support.servers import DocumentHost, serving

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def authority(tmp_path_factory):
    """The only certificate authority that servers under test trust."""
    authority = trustme.CA()
    path = tmp_path_factory.mktemp("authority") / "ca.pem"
    authority.cert_pem.write_to_path(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(path))
        yield authority


@pytest.fixture(scope="session", autouse=True)
def master_key():
    """PostgreSQL needs it. Tests of the key file take it away again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCPWEIR_MASTER_KEY", secrets.token_urlsafe(32))
        yield


@pytest.fixture(scope="session", autouse=True)
def real_hasher():
    """Tests sign in often, so their hashes are cheap. A hash names its cost, so any process can check it."""
    real = passwords._hasher
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passwords, "_hasher", PasswordHasher.from_parameters(profiles.CHEAPEST))
        yield real


@pytest.fixture(scope="session", autouse=True)
def commands_built_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.testing, "_get_command", functools.cache(typer.main.get_command))
        yield


@pytest.fixture(scope="session")
def host(authority, tmp_path_factory):
    path = tmp_path_factory.mktemp("host") / "server.pem"
    authority.issue_cert("127.0.0.1", "app.example").private_key_and_cert_chain_pem.write_to_path(path)
    host = DocumentHost()
    with serving(host, ssl_certfile=str(path), lifespan="off") as port:
        host.origin = f"https://127.0.0.1:{port}"
        yield host


@pytest.fixture(scope="session")
def cluster():
    with postgresql(fsync="off") as cluster:
        yield cluster.url


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_database(request):
    """Makes an empty database of each kind, and gives the `database` setting for it."""
    if request.param == "sqlite":
        return lambda: None
    return functools.partial(create_database, request.getfixturevalue("cluster"))


def _deployments(tmp_path_factory, kind=Deployment):
    with contextlib.ExitStack() as stack:

        def deploy(**settings):
            deployment = kind(tmp_path_factory.mktemp("weir"), **settings)
            stack.callback(deployment.stop)
            return deployment

        yield deploy


@pytest.fixture
def deploy(tmp_path_factory):
    yield from _deployments(tmp_path_factory)


@pytest.fixture(scope="module")
def deploy_for_module(tmp_path_factory):
    yield from _deployments(tmp_path_factory)


@pytest.fixture(scope="module")
def deploy_replicas(tmp_path_factory, cluster):
    """Like `deploy_for_module`, for two replicas on a new database, behind nginx."""

    def replicas(folder, database=None, **settings):
        return Replicas(folder, database or create_database(cluster), **settings)

    yield from _deployments(tmp_path_factory, replicas)


@pytest.fixture(scope="module")
def weir(deploy_for_module):
    return deploy_for_module().start()


@pytest.fixture(scope="module")
def stored_weir(deploy_for_module, new_database):
    """A server on each kind of database."""
    weir = deploy_for_module(database=new_database()).start()
    yield weir
    weir.stop()


@pytest.fixture
def clock():
    """Moves the wall clock, for the test and for servers in its threads."""
    with time_machine.travel(time.time(), tick=True) as traveller:
        yield traveller
