"""One caller's flood must leave room for the others."""

import asyncio
import time

import pytest

from mcpweir.unnamed_proxy import behind_proxy
from mcpweir_authz import passwords, rate_limit
from mcpweir_core.errors import UnavailableError
from mcpweir_core.wire.messages import MAX_REQUEST_BYTES
from mcpweir_gateway import shares

DECLARED = {b"content-length": b"%d" % MAX_REQUEST_BYTES}


async def whole_body():
    return {"body": b"a" * MAX_REQUEST_BYTES}


@pytest.mark.parametrize("headers", [DECLARED, {b"transfer-encoding": b"chunked"}])
def test_a_callers_large_requests_wait_for_its_own_and_for_nobody_elses(headers, monkeypatch):
    monkeypatch.setattr(shares, "MAX_OPEN_REQUESTS", 6)
    worker, read, answered = shares.Shares(), [], asyncio.Event()

    async def call(caller):
        async def serve(receive):
            await receive()
            read.append(caller)
            await answered.wait()

        await worker.run(caller, headers, whole_body, serve, False)

    async def main():
        calls = [asyncio.create_task(call(caller)) for caller in "aaaaaab"]
        while "b" not in read:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        assert read == list("aaaab")
        with pytest.raises(shares.TooManyOpenError):
            await call("a")
        calls.pop(0).cancel()
        answered.set()
        await asyncio.gather(*calls, call("a"))
        assert read == list("aaaabaaa")

    asyncio.run(asyncio.wait_for(main(), 10))


def test_a_small_request_passes_the_slow_steps_that_came_before_it():
    worker, done = shares.Shares(), []

    async def slow(_receive):
        time.sleep(0.02)  # noqa: ASYNC251
        done.append("large")

    async def quick(_receive):
        await asyncio.sleep(0)
        done.append("small")

    async def main():
        large = [worker.run("a", DECLARED, whole_body, slow, False) for _ in range(5)]
        await asyncio.gather(*large, worker.run("b", {}, whole_body, quick, False))

    asyncio.run(main())
    assert len(done) == 6
    assert done.index("small") < 5


def test_each_address_has_one_place_in_a_bounded_queue_of_password_checks(deploy, monkeypatch):
    checked = []
    monkeypatch.setattr(passwords, "_verify", lambda _hash, password: checked.append(password))
    monkeypatch.setattr(rate_limit, "MAX_WAITING_ADDRESSES", 2)

    async def main(store):
        guesses = [passwords.check(store, f"name{n}", "flood", "192.0.2.1") for n in range(10)]
        others = [passwords.check(store, "ann", "other", address) for address in ("192.0.2.2", "192.0.2.3")]
        return await asyncio.gather(*guesses, *others, return_exceptions=True)

    with deploy().store() as store:
        assert isinstance(asyncio.run(main(store))[-1], UnavailableError)
    assert checked.index("other") == 1


def test_callers_behind_an_unnamed_proxy_do_not_share_a_throttle(deploy):
    weir = deploy(issuer="https://auth.example.com").start_process()

    def register(forwarded):
        body = {"redirect_uris": ["http://127.0.0.1/callback"]}
        return weir.http.post("/register", json=body, headers={"X-Forwarded-For": forwarded}).status_code

    assert [register(f"192.0.2.{n}, 10.0.0.1") for n in range(101)] == [201] * 100 + [429]
    assert register("10.0.0.1, 10.0.0.2") == 201


@pytest.mark.parametrize(
    ("entry", "caller"),
    [
        (b"192.0.2.1:5678", "192.0.2.1"),
        (b"[2001:db8::1]:5678", "2001:db8::1"),
        (b"[2001:db8::1]", "2001:db8::1"),
        (b"2001:db8::1:5678", "2001:db8::1:5678"),
        (b"unknown:5678", "10.0.0.1"),
    ],
)
def test_an_unnamed_proxy_may_add_the_callers_port(entry, caller):
    scope = {"client": ("10.0.0.1", 1), "headers": [(b"x-forwarded-for", b"192.0.2.9, " + entry)]}
    assert behind_proxy(lambda scope, *_: scope["client"][0])(scope, None, None) == caller
