import asyncio

import httpx2
import pytest

from mcpweir.demo.client import MemoryStorage, connect, sign_in_provider
from mcpweir.demo.shop import build_shop
from tests.support.servers import serving

POLICY = """
version: 1
rules:
  - {id: all, tools: [shop/*], effect: allow}
  - {id: wiping, tools: [shop/wipe_orders], effect: require, scopes: [admin]}
"""


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_sdk_client_asks_for_a_missing_scope_and_tries_again(deploy, mode):
    asked = []

    def visit(authorization_url):
        asked.append(set(httpx2.URL(authorization_url).params["scope"].split()) - {"offline_access"})
        return weir.visit(authorization_url)

    async def use(url):
        async with connect(url, sign_in_provider(url, MemoryStorage(), visit), mode) as client:
            return [(await client.call_tool(name)).is_error for name in ("create_cart", "wipe_orders")]

    with serving(build_shop().streamable_http_app()) as port:
        shop = {
            "upstream": f"http://127.0.0.1:{port}/mcp",
            "scopes": ["use", "admin"],
            "default_scopes": ["use"],
        }
        weir = deploy(servers={"shop": shop}, policy=POLICY).start()
        assert asyncio.run(use(f"{weir.url}/mcp/shop")) == [False, False]
        weir.stop()
    assert asked == [{"use"}, {"use", "admin"}]
