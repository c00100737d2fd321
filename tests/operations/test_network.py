"""Names under .example resolve nowhere, so only the test's own proxy can reach them."""

import asyncio
import json
import ssl

import aiohttp
import pytest
import trustme

from mcpweir.config import Config
from mcpweir_core import egress
from mcpweir_core.egress import Egress, EgressError, Proxy
from mcpweir_core.errors import OperatorError
from mcpweir_core.guarded_fetch import AddressRefusedError, FetchError, GuardedFetcher
from mcpweir_core.http_client import new_session
from mcpweir_core.urls import parse_http_url
from tests.support.proxy import CREDENTIAL, PASSWORD, forward_proxy
from tests.support.raw_client import RawClient, text_of
from tests.support.servers import serving
from tests.support.tiny_server import Tiny

PUBLIC = "11.0.0.1"


@pytest.fixture
def proxy():
    with forward_proxy() as proxy:
        yield proxy


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A folder with an authority that the system does not trust, and what it issued."""
    folder, authority = tmp_path_factory.mktemp("private"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name in ("server", "client"):
        issued = authority.issue_cert("shop.example", "127.0.0.1")
        issued.private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    return folder


def shop():
    tiny = Tiny()

    @tiny.tool()
    def hello():
        return "hi"

    return tiny


def call_hello(weir):
    return RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop")).call("hello")


def fetch(url, *addresses):
    async def resolve(_host, _port):
        return list(addresses)

    return asyncio.run(GuardedFetcher(allow_loopback=False, resolve=resolve).get(url, 1000)).body


def get(url):
    async def run():
        async with new_session() as session, session.get(url, raise_for_status=True) as response:
            return await response.read()

    return asyncio.run(run())


@pytest.fixture
def document(host):
    url = host.new_url()
    host.publish(url, b"{}")
    return url.replace("127.0.0.1", "app.example")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_gateway_pin_and_scan_go_through_the_proxy(deploy, proxy, private, scheme):
    tls = {"ssl_certfile": str(private / "server.pem")} if scheme == "https" else {}
    with serving(shop(), lifespan="off", **tls) as port:
        url = f"{scheme}://shop.example:{port}/mcp"
        network = {"proxy": proxy.url, "ca_files": [str(private / "ca.pem")]}
        weir = deploy(servers={"shop": {"upstream": url}}, network=network).start()
        assert text_of(call_hello(weir)) == "hi"
        before = len(proxy.requests)
        call_hello(weir)
        assert tls or len(proxy.requests) > before
        weir.command("pin")
        report = weir.command("scan", url, "--fail-on=critical", "--format", "json")
    assert "hello" in weir.config_path.with_name("mcpweir.lock").read_text()
    assert report["summary"]["tools"] == 1
    assert "tls-certificate" not in json.dumps([report["findings"], report["skipped"]])
    assert proxy.requests[0][:2] == (("CONNECT", f"shop.example:{port}") if tls else ("POST", url))


def test_upstream_needs_its_authority_and_can_need_our_certificate(deploy, private):
    trust = {"ca_files": [str(private / "ca.pem")]}
    pair = dict.fromkeys(("certificate", "key"), str(private / "client.pem"))
    identity = {"client_certificates": {"127.0.0.1": pair}}
    tls = {"ssl_certfile": str(private / "server.pem"), "ssl_ca_certs": str(private / "ca.pem")}
    with serving(shop(), lifespan="off", ssl_cert_reqs=ssl.CERT_REQUIRED, **tls) as port:
        weir = deploy(servers={"shop": {"upstream": f"https://127.0.0.1:{port}/mcp"}})
        for network, works in ((trust, False), (identity, False), (trust | identity, True)):
            weir.restart(network=network)
            assert ("content" in call_hello(weir)) == works


@pytest.mark.parametrize("route", ["direct", "checked tunnel", "checking proxy"])
def test_our_certificate_is_not_shown_at_a_strangers_url(host, private, proxy, route):
    name, via = ("127.0.0.1", None) if route == "direct" else ("shop.example", Proxy.parse(proxy.url))
    pair = egress.KeyPair(private / "client.pem", private / "client.pem")
    egress.use(Egress(via, [], route == "checking proxy", (private / "ca.pem",), {name: pair}))
    tls = {"ssl_certfile": str(private / "server.pem"), "ssl_ca_certs": str(private / "ca.pem")}
    host.publish(url := host.new_url(), b"{}")

    async def resolve(_host, _port):
        return [PUBLIC]

    def fetch_as(is_trusted):
        fetcher = GuardedFetcher(allow_loopback=True, resolve=resolve, is_trusted=lambda _: is_trusted)
        return asyncio.run(fetcher.get(url.replace(host.origin, f"https://{name}:{port}"), 1000)).body

    with serving(host, lifespan="off", ssl_cert_reqs=ssl.CERT_REQUIRED, **tls) as port:
        assert fetch_as(is_trusted=True) == b"{}"
        with pytest.raises(FetchError):
            fetch_as(is_trusted=False)


def test_private_authority_adds_to_those_of_the_system(host, private):
    url = host.new_url()
    host.publish(url, b"{}")
    egress.use(Egress(authorities=(private / "ca.pem",)))
    assert get(url) == b"{}"
    with serving(host, lifespan="off", ssl_certfile=str(private / "server.pem")) as port:
        assert get(url.replace(host.origin, f"https://127.0.0.1:{port}")) == b"{}"


def test_proxy_of_the_environment_is_used(proxy, document, monkeypatch):
    egress.use(Egress())
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    assert get(document) == b"{}"
    assert get(document.replace("app.example", "127.0.0.1")) == b"{}"
    assert len(proxy.requests) == 1
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1:1080")
    with pytest.raises(EgressError, match="HTTPS_PROXY must be http://"):
        egress.current().proxy_for(parse_http_url(document))


def test_guard_names_only_the_checked_address_to_the_proxy(proxy, document):
    egress.use(Egress(Proxy.parse(proxy.url)))
    assert fetch(document, PUBLIC) == b"{}"
    checked = f"{PUBLIC}:{parse_http_url(document).port}"
    with pytest.raises(AddressRefusedError):
        fetch(document, PUBLIC, "10.0.0.1")
    assert proxy.requests == [("CONNECT", checked, checked)]
    with pytest.raises(FetchError) as raised:
        fetch(document.replace("app.example", "other.example"), PUBLIC)
    assert "certificate" in raised.value.detail.lower()


def test_proxy_that_checks_addresses_gets_names_but_no_special_address(proxy, document):
    egress.use(Egress(Proxy.parse(proxy.url), proxy_checks_addresses=True))
    assert fetch(document) == b"{}"
    with pytest.raises(AddressRefusedError):
        fetch(document.replace("app.example", "10.0.0.1"))
    assert [target.partition(":")[0] for _, target, _ in proxy.requests] == ["app.example"]


def test_no_error_shows_the_credential(proxy, document):
    egress.use(Egress(Proxy.parse(proxy.url)))
    with (
        serving(shop(), lifespan="off") as port,
        pytest.raises(aiohttp.ClientError, match="400") as from_host,
    ):
        get(f"http://shop.example:{port}/")
    egress.use(wrong := Egress(Proxy.parse(proxy.url.replace("weir:", "other:"))))
    with pytest.raises(aiohttp.ClientError, match="407") as from_proxy:
        get(document)
    with pytest.raises(FetchError) as from_guard:
        fetch(document, PUBLIC)
    assert "407" in from_guard.value.detail
    shown = repr([from_host.value, from_proxy.value, from_guard.value.detail, wrong])
    for secret in (CREDENTIAL, PASSWORD, *wrong.proxy.headers.values()):
        assert secret not in shown


@pytest.mark.parametrize(
    ("entry", "host", "is_direct"),
    [
        ("corp.example", "corp.example", True),
        (".corp.example", "a.b.CORP.example", True),
        ("*.corp.example", "a.corp.example", True),
        ("corp.example", "evilcorp.example", False),
        ("corp.example:8443", "corp.example:8443", True),
        ("corp.example:8443", "corp.example", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("2.3", "10.1.2.3", False),
        ("fd00::443", "[fd00::443]", True),
        ("*", "anything.example", True),
        ("other", "localhost", True),
        ("other", "[::1]", True),
    ],
)
def test_no_proxy(entry, host, is_direct):
    chosen = Egress(Proxy.parse("proxy.example:3128"), [entry]).proxy_for(parse_http_url(f"https://{host}"))
    assert (chosen is None) == is_direct


def test_wrong_proxy_is_reported_without_its_password(deploy):
    weir = deploy(network={"proxy": "socks5://weir:hunter2@proxy.example:1080"})
    with pytest.raises(OperatorError, match=r"yaml:\d+: network.proxy: must be http://") as raised:
        Config.load(weir.config_path)
    assert "hunter2" not in str(raised.value)
