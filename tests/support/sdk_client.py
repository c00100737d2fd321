"""An official Python client of either major version, as sdk_client.js is. Usage: MAJOR URL CALLS"""

import asyncio
import contextlib
import json
import os
import sys

import mcp
from mcp.client.streamable_http import streamable_http_client


async def main(major, url, calls):
    seen = {"questions": 0}

    async def approve(_context, _params):
        seen["questions"] += 1
        return mcp.types.ElicitResult(action="accept", content={"approve": True})

    async with contextlib.AsyncExitStack() as stack:
        headers, enter = {"Authorization": f"Bearer {os.environ['TOKEN']}"}, stack.enter_async_context
        http = __import__("httpx" if major == "1" else "httpx2").AsyncClient(headers=headers, timeout=30)
        transport = streamable_http_client(url, http_client=await enter(http))
        if major == "1":
            client = await enter(
                mcp.ClientSession(*(await enter(transport))[:2], elicitation_callback=approve)
            )
            await client.initialize()
        else:
            client = await enter(mcp.Client(transport, elicitation_callback=approve))
        seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(name, arguments) for name, arguments in json.loads(calls)]
    print(json.dumps(seen | {"results": [each.model_dump(mode="json", by_alias=True) for each in results]}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
