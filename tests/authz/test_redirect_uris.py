import pytest

from tests.support.deployment import error_of, query_of

CURSOR = "cursor://anysphere.cursor-mcp/oauth/callback"


def flow_with(weir, registered, requested, **parameters):
    client_id = weir.register(redirect_uris=[registered]).json()["client_id"]
    return weir.flow(client_id=client_id, redirect_uri=requested, **parameters)


@pytest.mark.parametrize(
    ("registered", "requested"),
    [
        ("http://localhost/callback", "http://localhost:51234/callback"),
        ("http://127.0.0.1:33418/", "http://127.0.0.1:50000/"),
        ("http://127.0.0.1:33418/", "http://127.0.0.1:50000"),
        ("http://127.0.0.1:33418", "http://127.0.0.1/"),
        ("http://[::1]/cb", "http://[::1]:9/cb"),
        ("https://app.example/cb?tenant=1", "https://app.example/cb?tenant=1"),
        (CURSOR, CURSOR),
    ],
)
def test_matching_uri_gets_the_code(weir, registered, requested):
    flow = flow_with(weir, registered, requested)
    assert flow.decide().headers["location"].startswith(requested)
    assert flow.redeem().status_code == 200


@pytest.mark.parametrize(
    ("registered", "requested"),
    [
        ("http://localhost/cb", "http://localhost@evil.example/cb"),
        ("http://localhost/cb", "http://localhost:80@evil.example/cb"),
        ("http://localhost/cb", "http://evil.example\\@localhost/cb"),
        ("http://localhost/cb", "http://evil.example@localhost/cb"),
        ("http://127.0.0.1/", "http://127.0.0.1.evil.example/"),
        ("http://127.0.0.1/cb", "http://127.0.0.1/cb/longer"),
        ("http://127.0.0.1/cb", "http://127.0.0.1/cb/"),
        ("http://127.0.0.1/cb", "http://127.0.0.1/x/../cb"),
        ("http://127.0.0.1/cb", "http://127.0.0.1/cb?next=1"),
        ("http://127.0.0.1/cb", "http://127.0.0.1/cb#fragment"),
        ("http://127.0.0.1/cb", "http://127.0.0.1/c\tb"),
        ("http://127.0.0.1/cb", "http://127.0.0.1/cb\r\nSet-Cookie: a=b"),
        ("http://127.0.0.1/cb", "http://127.0.0.1:99999/cb"),
        ("http://127.0.0.1/cb", "http://localhost/cb"),
        ("http://127.0.0.1/cb", "https://127.0.0.1/cb"),
        ("http://[::1]/cb", "http://[::1]evil.example/cb"),
        ("https://app.example/cb", "https://app.example:8443/cb"),
        ("https://app.example/", "https://app.example"),
        (CURSOR, f"{CURSOR}/more"),
    ],
)
def test_other_uri_gets_an_error_page(weir, registered, requested):
    response = flow_with(weir, registered, requested).start()
    assert response.status_code == 400
    assert "location" not in response.headers
    assert "registered redirect URIs" in response.text


@pytest.mark.parametrize("fault", [{"response_type": "token"}, {"code_challenge": None}, {"prompt": "none"}])
@pytest.mark.parametrize(
    "stranger", [{"client_id": "nobody"}, {"client_id": None}, {"redirect_uri": "https://evil.example/"}]
)
def test_client_and_redirect_are_validated_before_any_redirected_error(weir, fault, stranger):
    response = weir.flow(**fault, **stranger).start()
    assert response.status_code == 400
    assert "location" not in response.headers
    assert "evil.example" not in response.text


def test_bad_request_does_not_bounce_to_a_self_registered_web_address(weir):
    response = flow_with(
        weir, "https://app.example/cb", "https://app.example/cb", code_challenge=None
    ).start()
    assert response.status_code == 400
    assert 'href="https://app.example/cb?error=invalid_request' in response.text


def test_bad_request_returns_to_a_client_that_the_operator_added(weir):
    client = weir.add_client("--server=billing", "--redirect-uri=https://app.example/cb")
    flow = weir.flow(
        client_id=client["client_id"], redirect_uri="https://app.example/cb", code_challenge=None
    )
    assert query_of(flow.start())["error"] == "invalid_request"


def test_redirect_uri_may_be_left_out_only_if_there_is_one(weir):
    assert weir.flow(redirect_uri=None).redeem().status_code == 200
    several = weir.register(redirect_uris=["https://a.example/cb", "https://b.example/cb"]).json()
    assert weir.flow(client_id=several["client_id"], redirect_uri=None).start().status_code == 400


def test_registration_keeps_the_acceptable_uris(weir):
    good = [CURSOR, "https://www.example.com/oauth/callback", "http://localhost:8787/callback"]
    assert weir.register(redirect_uris=good).json()["redirect_uris"] == good
    mixed = weir.register(redirect_uris=["other://app/cb", good[1], "javascript:alert(1)"]).json()
    assert mixed["redirect_uris"] == [good[1]]
    assert weir.flow(client_id=mixed["client_id"], redirect_uri="other://app/cb").start().status_code == 400


@pytest.mark.parametrize(
    "uri",
    [
        "javascript:alert(1)",
        "JavaScript://localhost/%0aalert(1)",
        "data:text/html,x",
        "file:///etc/passwd",
        "cursor://evil.example/oauth/callback",
        "http://app.example/cb",
        "http://2130706433/cb",
        "https://app.example/cb#",
        "https://good.example@evil.example/cb",
        "https://\u0430pp.example/cb",
        "/relative",
    ],
)
def test_unacceptable_uri_cannot_be_registered(weir, uri):
    assert error_of(weir.register(redirect_uris=[uri])) == (400, "invalid_redirect_uri")


def test_operator_can_allow_another_private_uri(deploy):
    weir = deploy(clients={"private_redirect_uris": ["editor://auth/callback"]}).start()
    assert flow_with(weir, "editor://auth/callback", "editor://auth/callback").redeem().status_code == 200
