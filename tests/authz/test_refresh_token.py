from concurrent.futures import ThreadPoolExecutor

import pytest

from mcpweir_core.durations import DAY
from tests.support.deployment import BILLING, WIKI, claims_of, error_of

ENDED = (400, "invalid_grant")


@pytest.fixture
def weir(stored_weir):
    return stored_weir


def test_refresh_rotates_and_inherits_resource_and_scope(weir):
    first = weir.flow(scope="billing:write").tokens()
    second = weir.refresh(first["refresh_token"]).json()
    assert second["refresh_token"] != first["refresh_token"]
    claims = claims_of(second["access_token"])
    assert (claims["aud"], claims["scope"]) == (BILLING, "billing:write")
    assert weir.accepts(first["access_token"])


def test_refresh_narrows_one_token_and_never_widens(weir):
    tokens = weir.flow(scope="billing:read billing:write").tokens()
    tokens = weir.refresh(tokens["refresh_token"], scope="billing:read offline_access").json()
    assert tokens["scope"] == "billing:read"
    assert weir.refresh(tokens["refresh_token"]).json()["scope"] == "billing:read billing:write"

    narrow = weir.flow(scope="billing:read").tokens()["refresh_token"]
    assert error_of(weir.refresh(narrow, scope="billing:write")) == (400, "invalid_scope")
    assert weir.refresh(narrow, scope="openid billing:read billing:write").json()["scope"] == "billing:read"


def test_bad_request_changes_nothing(weir, clock):
    token = weir.flow().tokens()["refresh_token"]
    assert error_of(weir.refresh(token, resource=WIKI)) == (400, "invalid_target")
    assert error_of(weir.refresh(token, client_id=weir.register().json()["client_id"])) == ENDED
    for position in (6, 50, len(token) - 1):
        altered = token[:position] + ("1" if token[position] == "0" else "0") + token[position + 1 :]
        assert error_of(weir.refresh(altered)) == ENDED
    clock.shift(60)
    assert weir.refresh(token).status_code == 200


def test_racing_refreshes_all_get_one_successor(weir):
    graces = len(weir.records("token.grace"))
    token = weir.flow().tokens()["refresh_token"]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: weir.refresh(token).json(), range(8)))
    (successor,) = {answer["refresh_token"] for answer in answers}
    assert all(weir.accepts(answer["access_token"]) for answer in answers)
    assert len(weir.records("token.grace")) == graces + 7
    assert weir.refresh(successor).status_code == 200


def test_reuse_after_the_grace_time_ends_the_grant_and_no_other(weir, clock):
    first, other = weir.flow().tokens(), weir.flow().tokens()
    second = weir.refresh(first["refresh_token"]).json()
    clock.shift(20)
    assert weir.refresh(first["refresh_token"]).json()["refresh_token"] == second["refresh_token"]
    clock.shift(11)
    assert error_of(weir.refresh(first["refresh_token"])) == ENDED
    assert error_of(weir.refresh(second["refresh_token"])) == ENDED
    assert not weir.accepts(second["access_token"])
    assert weir.refresh(other["refresh_token"]).status_code == 200


def test_grace_ends_once_the_successor_is_used(weir):
    first = weir.flow().tokens()
    third = weir.refresh(weir.refresh(first["refresh_token"]).json()["refresh_token"]).json()
    assert error_of(weir.refresh(first["refresh_token"])) == ENDED
    assert error_of(weir.refresh(third["refresh_token"])) == ENDED


def test_grant_ends_after_7_idle_days_or_30_in_all(deploy, new_database, clock):
    weir = deploy(database=new_database()).start()
    idle, busy = (weir.flow().tokens()["refresh_token"] for _ in range(2))
    for _ in range(5):
        clock.shift(5.9 * DAY)
        busy = weir.refresh(busy).json()["refresh_token"]
    assert error_of(weir.refresh(idle)) == ENDED
    clock.shift(DAY)
    assert error_of(weir.refresh(busy)) == ENDED
