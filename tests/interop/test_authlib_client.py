"""Authlib's own OpenID Connect client, as a Starlette application would use it."""

import asyncio

import httpx2
import pytest
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.integrations.starlette_client import OAuth


def test_id_token_validates(weir):
    redirect_uri = "https://app.example/cb"
    client = OAuth().register(
        "mcpweir",
        **weir.add_client("--server=shop", f"--redirect-uri={redirect_uri}"),
        server_metadata_url=f"{weir.issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid profile", "code_challenge_method": "S256", "trust_env": False},
    )

    async def sign_in():
        request = await client.create_authorization_url(redirect_uri)
        code = httpx2.URL(weir.visit(request["url"])).params["code"]
        token = await client.fetch_access_token(
            redirect_uri, code=code, code_verifier=request["code_verifier"]
        )
        with pytest.raises(InvalidIDTokenError, match="nonce"):
            await client.parse_id_token(token, nonce="another")
        return await client.parse_id_token(token, nonce=request["nonce"]), await client.userinfo(token=token)

    claims, userinfo = asyncio.run(sign_in())
    assert claims["preferred_username"] == weir.user
    assert claims["sub"] == userinfo["sub"]
