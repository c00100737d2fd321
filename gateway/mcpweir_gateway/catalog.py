"""The tools that a server lists. Only these can be called, so no other spelling of a name reaches it."""

import asyncio
import contextlib
import time
from typing import Any

from mcpweir_core.concurrency import SharedCalls
from mcpweir_core.wire.messages import META_CAPABILITIES, META_VERSION, PROTOCOL_VERSION, Json, RpcRequest
from mcpweir_gateway.tool_schema import ToolSchema
from mcpweir_gateway.upstream import Upstream

_FRESH_SECONDS = 10
_RETRY_UNKNOWN_SECONDS = 1
_LISTING_SECONDS = 30
_MAX_PAGES = 200
_META = {META_VERSION: PROTOCOL_VERSION, META_CAPABILITIES: {}}
_HEADERS = {"MCP-Protocol-Version": PROTOCOL_VERSION, "Mcp-Method": "tools/list"}


class Catalog:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._definitions: dict[str, object] = {}
        self._schemas: dict[str, ToolSchema] = {}
        self._listed_at = float("-inf")
        self._listing: SharedCalls[None] = SharedCalls()

    async def schema_of(self, name: str) -> ToolSchema | None:
        age = time.monotonic() - self._listed_at
        if age > (_FRESH_SECONDS if name in self._definitions else _RETRY_UNKNOWN_SECONDS):
            await self._listing.run("tools", self._refresh)
        if name in self._definitions and name not in self._schemas:
            self._schemas[name] = ToolSchema(self._definitions[name])
        return self._schemas.get(name)

    def notice(self, tools: list[Json]) -> None:
        """A client has just been shown these, so its next call must be judged by the same definitions."""
        if any(self._definitions.get(tool["name"]) != tool.get("inputSchema") for tool in tools):
            self._listed_at = float("-inf")

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                definitions = await self._list()
        except TimeoutError:
            raise self._upstream.failure("did not list its tools in time", 504) from None
        self._schemas = {
            name: schema
            for name, schema in self._schemas.items()
            if name in definitions and definitions[name] == self._definitions[name]
        }
        self._definitions, self._listed_at = definitions, time.monotonic()

    async def _list(self) -> dict[str, object]:
        definitions: dict[str, object] = {}
        params: Json = {"_meta": _META}
        for _ in range(_MAX_PAGES):
            page = await self._page(params)
            for tool in named_entries(page.get("tools"), "name"):
                # Two definitions of one name leave no way to know which one runs.
                known = definitions.setdefault(tool["name"], tool.get("inputSchema"))
                definitions[tool["name"]] = known if known == tool.get("inputSchema") else None
            if page.get("nextCursor") is None:
                return definitions
            params = {"_meta": _META, "cursor": page["nextCursor"]}
        raise self._upstream.failure(f"lists its tools in more than {_MAX_PAGES} pages")

    async def _page(self, params: Json) -> Json:
        exchange = self._upstream.exchange(RpcRequest("mcpweir-catalog", "tools/list", params), _HEADERS)
        async with contextlib.aclosing(exchange) as parts:
            async for part in parts:
                if part.message and "result" in part.message:
                    return dict(part.message["result"])
        raise self._upstream.failure(f"does not list its tools over MCP {PROTOCOL_VERSION}")


def named_entries(entries: Any, key: str) -> list[Json]:
    """The entries of a list result that can be judged. Anything else is left out."""
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict) and isinstance(entry.get(key), str)]
