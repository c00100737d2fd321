import pytest

from mcpweir.config import Config
from mcpweir_authz.settings import ClientSettings
from mcpweir_core.errors import OperatorError

ISSUER = "issuer: http://127.0.0.1:8400\n"
SHOP = ISSUER + "servers:\n  shop:\n    upstream: http://127.0.0.1:9000/mcp\n"
BOMB = "".join(f"l{n + 1}: &l{n + 1} {{<<: [*l{n}, *l{n}]}}\n" for n in range(40))


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "mcpweir.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Config.load(path)

    return load


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("Issuer: http://127.0.0.1\n", 1, "Did you mean 'issuer'?"),
        ("name: x\n", 1, "issuer: is required"),
        ("issuer: http://auth.example.com\n", 1, "must use https"),
        ("issuer: https://auth.example.com/tenant\n", 1, "no path"),
        (ISSUER + "listen: 8400\n", 2, "host:port"),
        (ISSUER + "database: mysql://u:hunter2@db/x\n", 2, "postgresql://"),
        (ISSUER + "database: postgresql://u:p@hunter2@db/x\n", 2, "%40"),
        (ISSUER + "database: ${MCPWEIR_UNSET}\n", 2, "MCPWEIR_UNSET is not set"),
        (ISSUER + "database: ${file:absent}\n", 2, "cannot be read"),
        (ISSUER + "database: hunter2\ndatabase: hunter2\n", 3, "duplicate key"),
        (ISSUER + "tokens:\n  access_lifetime: 2h\n", 3, "between 1s and 1h"),
        (ISSUER + "tokens:\n  refresh_idle: a week\n", 3, "such as 30s"),
        (ISSUER + "clients:\n  allow_domains: []\n", 3, "must not be empty"),
        (ISSUER + "clients:\n  deny_domains: [https://a.example]\n", 3, "no scheme"),
        (ISSUER + "clients:\n  private_redirect_uris: ['javascript://x']\n", 3, "own scheme"),
        (
            ISSUER + "clients:\n  pinned_documents:\n    - client_id: https://a.example/c\n",
            4,
            "redirect_uris",
        ),
        (ISSUER + "servers:\n\tshop: {}\n", 3, "Use spaces"),
        (ISSUER + "servers:\n  a/b: {resource: https://a.example}\n", 3, "a server's name"),
        (ISSUER + "servers:\n  shop: {}\n", 3, "either `upstream:`"),
        (ISSUER + "servers:\n  shop:\n", 3, "indented `key: value`"),
        (SHOP + "    group: [staff]\n", 5, "Did you mean 'groups'?"),
        (SHOP + "    groups:\n    # - staff\n", 5, "has no value"),
        (SHOP + "    groups: []\n", 5, "must not be empty"),
        (SHOP + "    groups: staff\n", 5, "must be a list"),
        (SHOP + "    groups:\n      staff:\n", 5, "a value each"),
        (SHOP + "    scopes: [read]\n    groups:\n      staff: [reed]\n", 7, "Did you mean 'read'?"),
        (SHOP + "    scopes: [read write]\n", 5, "one word"),
        (SHOP + "    scopes: [openid]\n", 5, "OpenID Connect"),
        (SHOP + '    headers:\n      X-Key: "hunter2\\r\\nX: y"\n', 6, "one line"),
        (SHOP + "  twin:\n    resource: http://127.0.0.1:8400/mcp/shop/\n", 5, "same name or URL as 'shop'"),
        (SHOP + "    headers:\n      X-Key: *hunter2\n", 6, "Quote a value"),
        (SHOP + "    headers: {Authorization:Bearer hunter2}\n", 5, "header name"),
        (SHOP + "default_server: shpo\n", 5, "Did you mean 'shop'?"),
        (SHOP + "---\nname: second\n", 5, "document"),
        ("", 1, "mcpweir init"),
        ("l0: &l0 {a: 1}\n" + BOMB, 1, "aliases expand past"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_mistake_names_file_line_and_fix_but_no_secret(load, tmp_path, text, line, advice):
    with pytest.raises(OperatorError) as raised:
        load(text)
    message = str(raised.value)
    assert message.startswith(f"{tmp_path / 'mcpweir.yaml'}:{line}: ")
    assert advice in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    "content", [b"name: caf\xe9\n", b"\0\1\2", b"a: &a [*a]\n", b"a: " + b"[" * 5000], ids=range(4)
)
def test_file_that_is_not_yaml_is_a_clear_error(load, content):
    with pytest.raises(OperatorError, match=r"mcpweir\.yaml"):
        load(content)


def test_file_as_people_save_it_reads_the_same(load):
    text = SHOP + "    groups: [no, 2024, 007, 1_0, 12e3, 2.10, 2027-01-02]\ntokens: {access_lifetime: 10m}\n"
    clean = load(text).settings
    assert list(clean.servers["shop"].groups) == ["no", "2024", "007", "1_0", "12e3", "2.10", "2027-01-02"]
    for variant in [
        "\ufeff" + text.replace("\n", "\r\n"),
        text.encode("utf-16"),
        "---\n# a comment\n" + text.replace("\n", "  # note\n\n").rstrip(),
        text.replace("10m", "600").replace("http://127.0.0.1:8400", "'HTTP://127.0.0.1:8400/'"),
    ]:
        assert load(variant).settings == clean


def test_secrets_come_from_the_environment_or_a_file(load, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "a: b # ${c}")
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbffrom-file\r\n")
    config = load(
        SHOP + "    headers:\n      A: Bearer ${SHOP_KEY}\n      B: ${file:key}\n      C: $${X}$$\n"
    )
    assert config.settings.servers["shop"].headers == {
        "A": "Bearer a: b # ${c}",
        "B": "from-file",
        "C": "${X}$$",
    }
    assert "from-file" not in repr(config)


def test_domain_covers_its_subdomains_only():
    settings = ClientSettings(deny_domains=["bad.example"])
    hosts = ["bad.example", "a.bad.example", "bad.example.", "notbad.example"]
    assert [settings.admits_host(host) for host in hosts] == [False, False, False, True]
