"""No test here connects anywhere but to the loopback host that the suite started."""

import asyncio

import pytest

from mcpweir_core.guarded_fetch import FetchError, GuardedFetcher

SPECIAL_USE = [
    *("0.0.0.0", "10.1.2.3", "100.100.100.200", "127.0.0.1", "127.9.9.9", "169.254.169.254", "172.31.0.1"),
    *(
        "192.0.0.192",
        "192.168.1.1",
        "198.18.0.1",
        "203.0.113.5",
        "224.0.0.1",
        "255.255.255.255",
        "168.63.129.16",
    ),
    *("::", "::1", "::ffff:127.0.0.1", "::ffff:a9fe:a9fe", "::ffff:11.0.0.1", "::10.0.0.1", "64:ff9b::a00:1"),
    *(
        "64:ff9b:1::1",
        "2001::1",
        "2001:db8::1",
        "2002:a00:1::",
        "fc00::1",
        "fd00:ec2::254",
        "fe80::1",
        "fec0::1",
    ),
    "ff02::1",
]
PUBLIC = ["11.0.0.1", "2a00::1"]


def attempts(url, *answers, allow_loopback=False):
    """The addresses that a fetch would connect to. The stand-in connector opens no socket."""
    tried, pending = [], list(answers)

    async def resolve(_host, _port):
        return pending.pop(0)

    def refuse(address_info):
        tried.append(address_info[4][0])
        raise OSError("stand-in")

    fetcher = GuardedFetcher(allow_loopback=allow_loopback, resolve=resolve, socket_factory=refuse)
    with pytest.raises(FetchError) as raised:
        asyncio.run(fetcher.get(url, 1000))
    assert not any(address in str(raised.value) for answer in answers for address in answer)
    return tried


def url_of(address):
    return f"https://[{address}]/c" if ":" in address else f"https://{address}/c"


@pytest.mark.parametrize("address", SPECIAL_USE)
def test_special_use_address_is_refused_however_it_is_reached(address):
    assert attempts(url_of(address)) == []
    assert attempts("https://app.example/c", [address]) == []
    assert attempts("https://app.example/c", [PUBLIC[0], address]) == []


@pytest.mark.parametrize("address", PUBLIC)
def test_connection_goes_to_the_address_that_was_checked(address):
    assert attempts("https://app.example/c", [address], ["10.0.0.1"]) == [address]
    assert attempts(url_of(address)) == [address]


@pytest.mark.parametrize(
    "host", ["2130706433", "127.1", "0x7f.0.0.1", "0177.0.0.1", "127.0.0.1.", "[fe80::1%25lo]"]
)
def test_other_spellings_of_an_address_are_refused(host):
    assert attempts(f"https://{host}/c", PUBLIC) == []


def test_allowing_loopback_allows_nothing_else():
    reached = {address for address in SPECIAL_USE if attempts(url_of(address), allow_loopback=True)}
    assert reached == {"127.0.0.1", "127.9.9.9", "::1"}


def test_plain_http_is_refused():
    assert attempts("http://app.example/c", PUBLIC) == []


def test_certificate_must_match_the_name(host):
    async def resolve(_host, _port):
        return ["127.0.0.1"]

    url, fetcher = host.new_url(), GuardedFetcher(allow_loopback=True, resolve=resolve)
    host.publish(url, b"{}")
    assert asyncio.run(fetcher.get(url.replace("127.0.0.1", "app.example"), 1000)).body == b"{}"
    with pytest.raises(FetchError):
        asyncio.run(fetcher.get(url.replace("127.0.0.1", "other.example"), 1000))
