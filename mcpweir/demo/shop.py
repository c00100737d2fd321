"""A small stateful shop on the official SDK. It knows nothing of tokens or rules."""

import secrets
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PRICES = {"kettle": 40, "teapot": 25, "samovar": 320}


def build_shop() -> MCPServer:
    shop = MCPServer("shop", log_level="WARNING")
    carts: dict[str, int] = {}
    orders: dict[str, int] = {}

    def balance(ledger: dict[str, int], handle: str) -> int:
        if handle not in ledger:
            raise ToolError("There is no such cart or order.")
        return ledger[handle]

    @shop.tool()
    def create_cart() -> dict[str, str]:
        """Start an empty cart."""
        cart_id = f"cart_{secrets.token_hex(16)}"
        carts[cart_id] = 0
        return {"cart_id": cart_id}

    @shop.tool()
    def add_item(cart_id: str, item: str) -> dict[str, int]:
        """Put a kettle, a teapot or a samovar in a cart."""
        if item not in PRICES:
            raise ToolError(f"The shop sells: {', '.join(PRICES)}.")
        carts[cart_id] = balance(carts, cart_id) + PRICES[item]
        return {"total": carts[cart_id]}

    @shop.tool()
    def checkout(cart_id: str) -> dict[str, str | int]:
        """Pay for a cart."""
        order_id = f"order_{secrets.token_hex(16)}"
        orders[order_id] = balance(carts, cart_id)
        del carts[cart_id]
        return {"order_id": order_id, "paid": orders[order_id]}

    @shop.tool()
    def refund(order_id: str, amount: int) -> dict[str, int]:
        """Pay back part or all of an order."""
        if not 0 < amount <= balance(orders, order_id):
            raise ToolError("The amount must be positive, and no more than is left of the order.")
        orders[order_id] -= amount
        return {"refunded": amount, "left": orders[order_id]}

    @shop.tool()
    def wipe_orders() -> dict[str, int]:
        """Delete every order."""
        count = len(orders)
        orders.clear()
        return {"deleted": count}

    return shop


if __name__ == "__main__":
    uvicorn.run(
        build_shop().streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning"
    )
