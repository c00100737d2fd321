"""A small stateful shop on the official SDK. It knows nothing of tokens or rules, and has faults to find."""

import secrets
import sys
from collections import Counter
from datetime import date
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

PRICES = {"kettle": 40, "teapot": 25, "samovar": 320}


def build_shop() -> MCPServer:
    shop = MCPServer("shop", log_level="CRITICAL")
    carts: dict[str, int] = {}
    orders: dict[str, int] = {}
    deliveries: dict[str, str] = {}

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
    def view_cart(cart_id: str) -> dict[str, int]:
        """Show what a cart comes to."""
        return {"total": balance(carts, cart_id)}

    @shop.tool()
    def checkout(
        cart_id: str, delivery_date: Annotated[str, Field(max_length=20)] = "2040-01-01"
    ) -> dict[str, str | int]:
        """Pay for a cart."""
        order_id = f"order_{secrets.token_hex(16)}"
        orders[order_id] = balance(carts, cart_id)
        deliveries[order_id] = delivery_date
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
    def count_deliveries() -> dict[str, int]:
        """Count the deliveries that are due in each year."""
        return Counter(str(date.fromisoformat(deliveries[order_id]).year) for order_id in orders)

    @shop.tool()
    def delete_order(order_id: str) -> dict[str, int]:
        """Call off an order, and pay back what is left of it."""
        left = balance(orders, order_id)
        del orders[order_id]
        return {"refunded": left}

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
