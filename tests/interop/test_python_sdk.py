import asyncio
import json
from typing import Annotated

import fastmcp
import httpx2
import pytest
from cryptography.hazmat.primitives import serialization
from fastmcp.server.dependencies import get_access_token as fastmcp_access_token
from mcp import Client
from mcp.client.auth.extensions.client_credentials import (
    ClientCredentialsOAuthProvider,
    PrivateKeyJWTOAuthProvider,
    SignedJWTParameters,
)
from mcp.client.streamable_http import streamable_http_client
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.types import ElicitResult
from pydantic import BaseModel

from mcpweir import current_caller, protect
from mcpweir.demo.client import MemoryStorage, connect, sign_in_provider
from mcpweir.demo.processes import free_ports
from tests.support.assertions import ClientKey
from tests.support.deployment import claims_of
from tests.support.servers import serving


def shop_total(weir, auth):
    async def shop():
        async with connect(weir.shop_url, auth) as client:
            cart = (await client.call_tool("create_cart")).structured_content
            return (await client.call_tool("add_item", {**cart, "item": "kettle"})).structured_content[
                "total"
            ]

    return asyncio.run(shop())


def test_client_document_flow(weir, host):
    url, storage = host.client_document(), MemoryStorage()
    assert shop_total(weir, sign_in_provider(weir.shop_url, storage, weir.visit, url)) == 40
    assert claims_of(storage.tokens.access_token)["client_id"] == url


def test_registration_flow_and_refresh(weir, clock):
    storage, visits = MemoryStorage(), []
    auth = sign_in_provider(weir.shop_url, storage, lambda url: visits.append(url) or weir.visit(url))

    async def use_past_expiry():
        async with connect(weir.shop_url, auth) as client:
            first = storage.tokens
            clock.shift(400)
            assert not (await client.call_tool("create_cart")).is_error
            assert storage.tokens.refresh_token != first.refresh_token

    asyncio.run(use_past_expiry())
    assert (storage.client_info.client_id[:4], len(visits)) == ("dcr-", 1)


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_client_credentials_with_a_secret(weir, method):
    machine = weir.add_client("--server=shop")
    auth = ClientCredentialsOAuthProvider(
        weir.shop_url, MemoryStorage(), **machine, token_endpoint_auth_method=method, issuer=weir.issuer
    )
    assert shop_total(weir, auth) == 40


def test_client_credentials_with_a_key(weir, tmp_path):
    key, path = ClientKey("RS256"), tmp_path / "jwks.json"
    path.write_text(json.dumps(key.jwks))
    client_id = weir.add_client("--server=shop", f"--jwks={path}")["client_id"]
    pem = key.private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    assertions = SignedJWTParameters(issuer=client_id, subject=client_id, signing_key=pem.decode())
    auth = PrivateKeyJWTOAuthProvider(
        weir.shop_url, MemoryStorage(), client_id, assertions.create_assertion_provider(), issuer=weir.issuer
    )
    assert shop_total(weir, auth) == 40


def server_on(framework):
    server = MCPServer("notes") if framework == "sdk" else fastmcp.FastMCP("notes")

    @server.tool()
    def whoami() -> dict[str, str | list[str]]:
        token = get_access_token() if framework == "sdk" else fastmcp_access_token()
        caller = current_caller()
        return {
            "subject": token.subject,
            "id": caller.id,
            "name": caller.name,
            "groups": list(caller.groups),
            "scopes": token.scopes,
        }

    return server.streamable_http_app() if framework == "sdk" else server.http_app()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("framework", ["sdk", "fastmcp"])
def test_protected_server_tells_users_of_one_client_apart(deploy, host, clock, framework, mode):
    (port,), document = free_ports(1), host.client_document()
    url = f"http://127.0.0.1:{port}/mcp"
    weir = deploy(servers={"notes": {"resource": url, "scopes": ["notes"]}}).start()

    async def ask(name):
        weir.browser = weir.browser_of(name)
        async with connect(url, sign_in_provider(url, MemoryStorage(), weir.visit, document), mode) as client:
            assert (await client.call_tool("whoami")).structured_content["scopes"] == ["notes"]
            # A session must see the caller's latest token, not the one that opened it.
            weir.command("user", "edit", name, "--group=later")
            clock.shift(400)
            return (await client.call_tool("whoami")).structured_content

    names = [weir.add_user(), weir.add_user()]
    with serving(
        protect(server_on(framework), issuer=weir.issuer, resource=url, optional_scopes=["notes"]), port
    ):
        answers = [asyncio.run(ask(name)) for name in names]
    assert [(answer["name"], answer["groups"]) for answer in answers] == [(name, ["later"]) for name in names]
    assert [answer["subject"] for answer in answers] == [answer["id"] for answer in answers]


def test_progress_input_requests_resources_and_prompts_pass_the_gateway(deploy):
    server, progress = MCPServer("desk"), []

    class Choice(BaseModel):
        colour: str

    def ask() -> Elicit[Choice]:
        return Elicit("Which colour?", Choice)

    @server.tool()
    async def paint(choice: Annotated[Choice, Resolve(ask)], ctx: Context) -> str:
        await ctx.report_progress(1, 2)
        return choice.colour

    @server.resource("desk://notes/{name}")
    @server.prompt(name="greet")
    def note(name: str) -> str:
        return f"note {name}"

    async def answer(_context, _params):
        return ElicitResult(action="accept", content={"colour": "teal"})

    async def on_progress(done, _total, _message):
        progress.append(done)

    async def use(url, token):
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), elicitation_callback=answer) as client,
        ):
            return [
                (await client.call_tool("paint", progress_callback=on_progress)).content[0].text,
                (await client.read_resource("desk://notes/a")).contents[0].text,
                (await client.get_prompt("greet", {"name": "b"})).messages[0].content.text,
            ]

    with serving(server.streamable_http_app()) as port:
        weir = deploy(servers={"desk": {"upstream": f"http://127.0.0.1:{port}/mcp"}}).start()
        token = weir.machine_token(weir.add_client("--server=desk")).json()["access_token"]
        assert asyncio.run(use(f"{weir.url}/mcp/desk", token)) == ["teal", "note a", "note b"]
    assert progress == [1]
