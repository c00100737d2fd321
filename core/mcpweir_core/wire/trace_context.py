"""W3C Trace Context, which MCP carries in `_meta` and HTTP in headers of the same names."""

import re
from collections.abc import Mapping

from mcpweir_core.wire.messages import Json

HEADERS = (b"traceparent", b"tracestate")

_MAX_LENGTH = 512
_MAX_STATE_MEMBERS = 32
# Section 3.2. A later version may add fields, and is passed on as the version that we know.
_PARENT = re.compile(
    r"(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)
_STATE_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]{0,255}=[ -+\--<>-~]{1,256}")  # section 3.3.1


def settle(message: Json, headers: Mapping[bytes, bytes]) -> str:
    """Leave one valid context in the request's `_meta`, or none, and return its trace id.

    That of `_meta` wins, since the header may be about a connection that carries many calls.
    """
    params = message.get("params", {})
    meta = params.get("_meta", {}) if isinstance(params, dict) else None
    if not isinstance(meta, dict) or not (
        "traceparent" in meta or "tracestate" in meta or b"traceparent" in headers
    ):
        return ""
    context = _valid(meta.pop("traceparent", None), meta.pop("tracestate", None)) or _valid(
        *(headers.get(name, b"").decode("latin-1") for name in HEADERS)
    )
    if not context or "method" not in message:
        return ""
    message["params"] = params | {"_meta": meta | context}
    return context["traceparent"].split("-")[1]


def headers_for(params: Json) -> dict[str, str]:
    meta = params.get("_meta")
    if not isinstance(meta, dict) or "traceparent" not in meta:
        return {}
    return _valid(meta["traceparent"], meta.get("tracestate"))


def _valid(parent: object, state: object) -> dict[str, str]:
    fields = _PARENT.fullmatch(parent) if isinstance(parent, str) and len(parent) <= _MAX_LENGTH else None
    if fields is None:
        return {}
    context = {"traceparent": f"00-{fields[1]}-{fields[2]}-{fields[3]}"}
    if isinstance(state, str) and len(state) <= _MAX_LENGTH:
        members = [member for part in state.split(",") if (member := part.strip(" \t"))]
        if 0 < len(members) <= _MAX_STATE_MEMBERS and all(map(_STATE_MEMBER.fullmatch, members)):
            context["tracestate"] = ",".join(members)
    return context
