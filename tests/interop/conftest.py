import pytest

from mcpweir.demo.shop import build_shop
from tests.support.servers import serving


@pytest.fixture(scope="module")
def weir(deploy_for_module):
    """The demo's shop, behind the gateway."""
    with serving(build_shop().streamable_http_app()) as port:
        shop = {
            "upstream": f"http://127.0.0.1:{port}/mcp",
            "scopes": {"shop:use": "Fill carts, pay and refund"},
        }
        weir = deploy_for_module(servers={"shop": shop}).start()
        weir.shop_url = f"{weir.url}/mcp/shop"
        yield weir
