"""FastMCP's proxy at its fastest: one shared upstream client, stateless, with JSON answers.

Usage: fastmcp_proxy.py PORT UPSTREAM_URL
"""

import sys

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy


async def main(port: int, upstream: str) -> None:
    async with Client(upstream) as client:
        app = create_proxy(client).http_app(stateless_http=True, json_response=True)
        await uvicorn.Server(uvicorn.Config(app, port=port, log_level="warning", access_log=False)).serve()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), sys.argv[2]))
