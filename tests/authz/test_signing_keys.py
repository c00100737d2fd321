import jwt
import pytest

from mcpweir_core.durations import DAY, HOUR


@pytest.fixture
def weir(deploy, new_database):
    return deploy(database=new_database(), tokens={"access_lifetime": "1h"}).start()


@pytest.fixture
def mint(weir):
    machine = weir.add_client("--server=wiki")
    return lambda: weir.machine_token(machine).json()["access_token"]


def kid_of(token):
    return jwt.get_unverified_header(token)["kid"]


def published(weir):
    return {key["kid"] for key in weir.http.get("/jwks.json").json()["keys"]}


def test_key_is_published_before_its_first_token_and_until_its_last_has_expired(weir, mint, clock):
    old, known_before = mint(), published(weir)
    weir.command("keys", "rotate")
    new = mint()
    assert kid_of(new) in known_before - {kid_of(old)}
    clock.shift(HOUR - 60)
    weir.keep_up()
    assert kid_of(old) in published(weir)
    assert weir.accepts(old)
    clock.shift(HOUR)
    weir.keep_up()
    assert published(weir) & {kid_of(old), kid_of(new)} == {kid_of(new)}


def test_keys_rotate_by_themselves(weir, mint, clock):
    first = kid_of(mint())
    for days, rotated in [(89, False), (2, True)]:
        clock.shift(days * DAY)
        weir.keep_up()
        assert (kid_of(mint()) != first) == rotated


def test_revoked_key_takes_only_its_own_tokens(weir, mint):
    retired = mint()
    weir.command("keys", "rotate")
    active = mint()
    assert weir.accepts(active)
    weir.command("keys", "revoke", kid_of(active))
    assert kid_of(active) not in published(weir)
    assert [weir.accepts(token) for token in (retired, active, mint())] == [True, False, True]


def test_revoking_every_key_leaves_none_of_them(weir, mint):
    token, before = mint(), published(weir)
    weir.command("keys", "revoke")
    assert not published(weir) & before
    assert [weir.accepts(each) for each in (token, mint())] == [False, True]
