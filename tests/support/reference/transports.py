"""HTTP and stdio. The SDK always serves both eras, so a single era is enforced in front of it."""

import anyio
import mcp_types as types
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from .replay import ReplayLog
from .server import ReferenceServer

ERAS = ("both", "modern", "legacy")


def create_app(era="both"):
    """The ASGI app, at /mcp. It has its own state, and needs the lifespan protocol."""
    if era not in ERAS:
        raise ValueError(f"era must be one of {ERAS}")
    app = ReferenceServer().streamable_http_app(event_store=ReplayLog(), retry_interval=100)

    async def one_era(scope, receive, send):
        target = app
        if scope["type"] == "http" and scope["path"] == "/mcp":
            request = Request(scope, receive)
            version = request.headers.get("mcp-protocol-version")
            legacy = version is None or version in HANDSHAKE_PROTOCOL_VERSIONS  # as the SDK decides
            if era == "modern" and legacy:
                target = await _refuse_legacy(request, version)
            elif era == "legacy" and not legacy:
                target = _bad_request(
                    None, types.ErrorData(code=types.INVALID_REQUEST, message="Bad version")
                )
        await target(scope, receive, send)

    return app if era == "both" else one_era


async def _refuse_legacy(request, version):
    if request.method != "POST":
        return Response(status_code=405, headers={"Allow": "POST"})
    try:
        message = types.JSONRPCRequest.model_validate_json(await request.body())
    except ValueError:
        return Response(status_code=400)
    if message.method == "initialize" or (version and not _names_version(message)):
        return _bad_request(message.id, _unsupported(message, version))
    error = types.ErrorData(code=types.HEADER_MISMATCH, message="MCP-Protocol-Version is missing or wrong")
    return _bad_request(message.id, error)


def _bad_request(request_id, error):
    return JSONResponse(
        {"jsonrpc": "2.0", "id": request_id, "error": error.model_dump(exclude_none=True)}, 400
    )


def _names_version(request):
    return types.PROTOCOL_VERSION_META_KEY in ((request.params or {}).get("_meta") or {})


def _unsupported(request, version=None):
    requested = (request.params or {}).get("protocolVersion", version or "")
    data = {"supported": list(MODERN_PROTOCOL_VERSIONS), "requested": requested}
    return types.ErrorData(code=types.UNSUPPORTED_PROTOCOL_VERSION, message="Unsupported version", data=data)


async def serve_stdio(era="both"):
    server = ReferenceServer()
    async with stdio_server() as (read, write), anyio.create_task_group() as group:
        if era == "legacy":
            async with server.lifespan(server) as state:
                await serve_loop(server, read, write, lifespan_state=state)
            return
        if era == "modern":
            forward, admitted = anyio.create_memory_object_stream()
            group.start_soon(_admit_modern, read, forward, write)
            read = admitted
        await server.run(read, write, server.create_initialization_options())


async def _admit_modern(read, forward, write):
    """The SDK fixes the era at the first request that it sees, so it must never see a legacy one."""
    async with read, forward:
        async for item in read:
            message = getattr(item, "message", None)
            is_request = isinstance(message, types.JSONRPCRequest)
            if is_request and (message.method == "initialize" or not _names_version(message)):
                refusal = types.JSONRPCError(jsonrpc="2.0", id=message.id, error=_unsupported(message))
                await write.send(SessionMessage(refusal))
            else:
                await forward.send(item)
