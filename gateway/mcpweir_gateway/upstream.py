"""One MCP server behind the gateway, over Streamable HTTP."""

import contextlib
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import NamedTuple

import aiohttp
from yarl import URL

from mcpweir_core.asgi import BodyTooLargeError
from mcpweir_core.http_client import new_session, read_limited
from mcpweir_core.text import visible
from mcpweir_core.wire import sse
from mcpweir_core.wire.messages import (
    INTERNAL_ERROR,
    MAX_RESULT_BYTES,
    PROTOCOL_VERSION,
    Json,
    RpcError,
    RpcRequest,
)
from mcpweir_gateway.settings import UpstreamSettings

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
# Below the 5 seconds after which uvicorn and Node close an idle connection. A call is never sent twice.
_KEEP_ALIVE_SECONDS = 2
_RELAYED_ERROR_STATUSES = (400, 404)  # the two that the protocol defines


class Part(NamedTuple):
    """A notification or the final response, parsed and as it was sent. With no message, a sign of life."""

    message: Json | None
    raw: bytes = b""
    streamed: bool = True
    status: int = 200

    @property
    def is_final(self) -> bool:
        return self.message is not None and "method" not in self.message


class Upstream:
    def __init__(self, name: str, settings: UpstreamSettings) -> None:
        self.name = name
        self._url = URL(str(settings.upstream), encoded=True)
        self._headers = {
            **settings.headers,
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        self._timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=settings.timeout)
        self._session: aiohttp.ClientSession

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        async with new_session(connector) as self._session:
            yield

    async def exchange(self, request: RpcRequest, headers: Mapping[str, str]) -> AsyncGenerator[Part, None]:
        """Ends with the final response or raises RpcError. Closing it early cancels the request."""
        is_endless = request.method == "subscriptions/listen"
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS) if is_endless else self._timeout
        try:
            async with self._session.post(
                self._url,
                data=request.encode(),
                headers={**self._headers, **headers},
                allow_redirects=False,
                timeout=timeout,
            ) as response:
                if response.status in (401, 403):
                    raise self.failure("refused the gateway's credential")
                if response.content_type != "text/event-stream" or response.status >= 300:
                    yield self._whole(
                        request, await read_limited(response, MAX_RESULT_BYTES), response.status
                    )
                    return
                async for data in sse.events(response.content.iter_any(), MAX_RESULT_BYTES):
                    part = Part(self._parse(request, data, response.status) if data else None, data)
                    yield part
                    if part.is_final:
                        return
            raise self.failure("ended its stream without an answer")
        except BodyTooLargeError:
            raise self.failure("sent a message that exceeds the limit of 32 MiB") from None
        except aiohttp.SocketTimeoutError:
            raise self.failure("did not answer in time", 504) from None
        except (aiohttp.ClientError, OSError) as error:
            raise self.failure("cannot be reached", cause=type(error).__name__) from None

    def failure(self, problem: str, status: int = 502, cause: str = "") -> RpcError:
        log.warning("Server %s %s%s", self.name, problem, cause and f": {cause}")
        return RpcError(INTERNAL_ERROR, f"The server '{self.name}' {problem}.", status=status)

    def _whole(self, request: RpcRequest, body: bytes, status: int) -> Part:
        part = Part(self._parse(request, body, status), body, streamed=False)
        if not part.is_final or (status >= 300 and "error" not in (part.message or {})):
            raise self._not_mcp(status)
        return part._replace(
            status=status if status in _RELAYED_ERROR_STATUSES else 200 if status < 300 else 502
        )

    def _parse(self, request: RpcRequest, data: bytes, status: int) -> Json:
        # Not the strict parser: JavaScript servers send lone surrogates, and the call has already run.
        try:
            message = json.loads(data.decode())
        except (ValueError, RecursionError):
            raise self._not_mcp(status) from None
        if isinstance(message, dict):
            keys = message.keys() - {"jsonrpc"}
            is_notification = keys <= {"method", "params"} and isinstance(message.get("method"), str)
            is_response = keys in ({"id", "result"}, {"id", "error"}) and message["id"] == request.id
            payload = message.get("result", message.get("error", message.get("params", {})))
            if (is_notification or is_response) and isinstance(payload, dict):
                return message
            if keys - {"id"} == {"error"} and message.get("id") is None and isinstance(payload, dict):
                # The server could not read the request far enough to learn its id.
                code = payload["code"] if type(payload.get("code")) is int else INTERNAL_ERROR
                raise RpcError(code, visible(str(payload.get("message")), 500))
        raise self._not_mcp(status)

    def _not_mcp(self, status: int) -> RpcError:
        return self.failure(f"did not answer as an MCP {PROTOCOL_VERSION} server (HTTP {status})")
