import asyncio
import hmac
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from mcpweir import InvalidTokenError, Verifier, current_caller, protect
from mcpweir_authz.store import signing_keys
from mcpweir_core.encoding import b64url
from mcpweir_core.tokens.public_keys import ALGORITHMS
from tests.support.assertions import ClientKey
from tests.support.deployment import BILLING, WIKI, claims_of


def test_caller_is_known_to_the_application(weir, protected):
    server, machine = (
        protected(weir.issuer, "https://WIKI.example.com:443/"),
        weir.add_client("--server=wiki"),
    )
    person = weir.flow(resource=WIKI).tokens()["access_token"]
    expected = {"id": claims_of(person)["sub"], "kind": "person", "name": weir.user, "groups": ["finance"]}
    assert server.ask(person).json() == expected
    assert server.ask(weir.machine_token(machine).json()["access_token"]).json()["kind"] == "machine"
    with pytest.raises(LookupError):
        current_caller()


def test_challenges_and_metadata(weir, protected):
    server = protected(weir.issuer, BILLING, scopes=["billing:write"])
    directions = 'resource_metadata="https://billing.example.com/.well-known/oauth-protected-resource/mcp"'
    directions += ', scope="billing:write"'
    assert server.get("/mcp").headers["www-authenticate"] == f"Bearer {directions}"
    for token, status, error in [
        ("junk", 401, "invalid_token"),
        (weir.flow().tokens()["access_token"], 403, "insufficient_scope"),
    ]:
        response = server.ask(token)
        assert response.status_code == status
        assert response.headers["www-authenticate"].startswith(f'Bearer error="{error}"')
        assert response.headers["www-authenticate"].endswith(directions)
    assert server.status(weir.flow(scope="billing:write").tokens()["access_token"]) == 200
    assert server.get("/.well-known/oauth-protected-resource/mcp").json() == {
        "resource": BILLING,
        "authorization_servers": [weir.issuer],
        "dpop_signing_alg_values_supported": ALGORITHMS,
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["billing:write"],
    }


def test_every_path_is_guarded_unless_it_is_listed(weir, protected):
    server = protected(weir.issuer, routes=[Route("/health", Response())], public_paths=["/health"])
    assert [server.get(path).status_code for path in ("/health", "/health/", "/other")] == [200, 401, 401]


def test_websocket_needs_a_token_and_ends_with_it(weir, protected):
    async def greet(socket):
        await socket.accept()
        await socket.send_text(current_caller().kind)
        await socket.receive()

    server, machine = (
        protected(weir.issuer, routes=[WebSocketRoute("/ws", greet)]),
        weir.add_client("--server=wiki"),
    )
    url = f"ws://127.0.0.1:{server.base_url.port}/ws"
    with pytest.raises(InvalidStatus), connect(url, proxy=None):
        pass
    headers = {"Authorization": f"Bearer {weir.machine_token(machine).json()['access_token']}"}
    with connect(url, additional_headers=headers, proxy=None) as socket:
        assert socket.recv() == "machine"
        weir.command("revoke", "--client", machine["client_id"])
        with pytest.raises(ConnectionClosed):
            socket.recv(10)


def test_forged_and_misdirected_tokens_are_refused(weir, protected, host):
    server, tokens = protected(weir.issuer), weir.flow(resource=WIKI, scope="openid").tokens()
    claims, header = claims_of(tokens["access_token"]), jwt.get_unverified_header(tokens["access_token"])
    with weir.store() as store, store.database.connection() as connection:
        (row,) = (row for row in signing_keys.rows(connection) if row.kid == header["kid"])
        real_key = signing_keys.unseal(row, store.master_key)
    stranger, key_url = ClientKey(), host.new_url()
    host.publish(key_url, stranger.jwks)

    def signed(key, changes=None, **header_changes):
        return jwt.encode(
            claims | (changes or {}), jwt.Key.load(key, "ES256"), "ES256", header | header_changes
        )

    def unsigned(algorithm):
        return ".".join(b64url(json.dumps(part).encode()) for part in (header | {"alg": algorithm}, claims))

    pem = real_key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    confused_mac = b64url(hmac.digest(pem, unsigned("HS256").encode(), "sha256"))
    assert server.status(signed(real_key)) == 200
    for name, token in {
        "another audience": weir.flow().tokens()["access_token"],
        "ID token": tokens["id_token"],
        "feed answer": weir.http.get("/revocations?nonce=n").text,
        "another type": signed(real_key, typ="JWT"),
        "another issuer": signed(real_key, {"iss": "https://other.example"}),
        "unknown crit": signed(real_key, crit=["extra"], extra=1),
        "another key": signed(stranger.private),
        "key in the header": signed(stranger.private, jwk=stranger.jwk, kid=stranger.kid),
        "key URL in the header": signed(stranger.private, jku=key_url, x5u=key_url, kid=stranger.kid),
        "alg none": f"{unsigned('none')}.",
        "public key as HMAC secret": f"{unsigned('HS256')}.{confused_mac}",
        "odd kid": f"{b64url(json.dumps(header | {'kid': []}).encode())}.e30.AA",
        "deep header": f"{b64url(b'[' * 5000)}.e30.AA",
        "too long": "a" * 20_000,
    }.items():
        assert server.status(token) == 401, name
    assert host.requests_for(key_url) == 0


def test_token_seen_before_still_expires(weir, protected, clock):
    server, token = protected(weir.issuer), weir.flow(resource=WIKI).tokens()["access_token"]
    assert server.status(token) == 200
    clock.shift(301)
    assert server.status(token) == 401


def test_verifier_works_without_asgi_and_across_event_loops(weir):
    verifier = Verifier(issuer=f"{weir.issuer}/", resource=WIKI)
    name = weir.add_user()
    token = weir.flow(weir.browser_of(name), resource=WIKI).tokens()["access_token"]
    assert asyncio.run(verifier.verify(token)).name == name
    weir.command("revoke", "--user", name)
    with pytest.raises(InvalidTokenError, match="revoked"):
        asyncio.run(verifier.verify(token))


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"issuer": "http://auth.example.com"}, "must use https"),
        ({"resource": "wiki"}, "resource URL must start"),
        ({"scopes": "read"}, "must be a list"),
        ({"scopes": ["read write"]}, "one word"),
        ({"public_paths": "/health"}, "must be a list"),
    ],
)
def test_misuse_is_refused_at_once(options, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        protect(Response(), **{"issuer": "https://auth.example.com", "resource": WIKI} | options)


def test_public_path_never_inherits_a_caller(weir):
    seen, token = [], weir.flow(resource=WIKI).tokens()["access_token"]

    async def app(scope, receive, send):
        if scope["path"] == "/api/mcp":  # as when a server starts the next request from this one's context
            await asyncio.create_task(guarded(scope | {"path": "/api/health", "headers": []}, receive, send))
        try:
            seen.append(current_caller().name)
        except LookupError:
            seen.append(None)

    guarded = protect(app, issuer=weir.issuer, resource=WIKI, public_paths=["/health"])
    scope = {"type": "http", "method": "POST", "path": "/api/mcp", "root_path": "/api"}
    asyncio.run(guarded(scope | {"headers": [(b"authorization", f"Bearer {token}".encode())]}, None, None))
    assert seen == [None, weir.user]


def test_revocation_counts_even_if_the_event_loop_stood_still(weir):
    verifier, machine = Verifier(issuer=weir.issuer, resource=WIKI), weir.add_client("--server=wiki")
    token = weir.machine_token(machine).json()["access_token"]
    with asyncio.Runner() as runner:
        assert runner.run(verifier.verify(token)).kind == "machine"
        weir.command("revoke", "--client", machine["client_id"])
        time.sleep(1)
        with pytest.raises(InvalidTokenError, match="revoked"):
            runner.run(verifier.verify(token))
