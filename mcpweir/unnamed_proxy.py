"""Tell callers apart behind a proxy that `trusted_proxies` does not name, or all share one throttle."""

import re
from collections.abc import Awaitable
from functools import lru_cache

from mcpweir.config import Settings
from mcpweir_core.asgi import App, Receive, Scope, Send
from mcpweir_core.urls import ip_literal

_address = lru_cache(1000)(ip_literal)
_PORT = re.compile(r":\d+$")  # some proxies add it


def has_unnamed_proxy(settings: Settings) -> bool:
    """Something must be serving the TLS of an https issuer."""
    is_named = "trusted_proxies" in settings.model_fields_set
    return settings.issuer.startswith("https:") and not (settings.tls or is_named)


def behind_proxy(app: App) -> App:
    def with_callers_address(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        peer = _address(scope["client"][0]) if scope.get("client") else None
        if peer and not peer.is_global:
            # The proxy has added the last entry. Any before it are the caller's own word.
            forwarded = b",".join([value for name, value in scope["headers"] if name == b"x-forwarded-for"])
            entry = forwarded[-64:].rpartition(b",")[2].strip().decode("latin-1")
            if caller := _address(entry) or _address(_PORT.sub("", entry).strip("[]")):
                scope["client"] = (str(caller), 0)
        return app(scope, receive, send)

    return with_callers_address
