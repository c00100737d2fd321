"""Each request lands on another replica than the one before."""

import itertools

import pytest


@pytest.fixture(scope="module")
def weir(deploy_replicas):
    return deploy_replicas().start()


def test_sign_in_consent_code_and_refresh_take_turns(weir):
    tokens = weir.flow().tokens()
    assert weir.accepts(weir.refresh(tokens["refresh_token"]).json()["access_token"])
    ports = weir.served_by()
    assert len(ports) > 6
    assert all(one != other for one, other in itertools.pairwise(ports))
