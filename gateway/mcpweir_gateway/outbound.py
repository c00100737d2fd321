"""What a caller gets to see of a server's messages."""

import json
import re
from typing import Any

from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire.messages import PROTOCOL_VERSION, Json, RpcRequest
from mcpweir_gateway.catalog import Catalog, named_entries
from mcpweir_gateway.upstream import Part
from mcpweir_policies.engine import Policy, Target
from mcpweir_policies.rules import Kind

# Method: the result's list, the kind of its entries, and the key that names one.
LISTS: dict[str, tuple[str, Kind, str]] = {
    "tools/list": ("tools", "tools", "name"),
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resourceTemplates", "resources", "uriTemplate"),
}
_VARIABLE = re.compile(r"\{[+#]?([\w.%-]+)\*?\}")


def hide_tasks(capabilities: Any) -> None:
    """The methods of the Tasks extension are refused, so neither side may count on them."""
    if isinstance(capabilities, dict) and isinstance(capabilities.get("extensions"), dict):
        capabilities["extensions"].pop("io.modelcontextprotocol/tasks", None)


class Outbound:
    def __init__(self, server: str, policy: Policy, catalog: Catalog) -> None:
        self._server = server
        self._policy = policy
        self._catalog = catalog

    def encode(self, caller: Caller, request: RpcRequest, part: Part) -> bytes | None:
        """The message as the caller may have it, or None if it is not for them."""
        message = part.message
        if message is None:
            return None
        if message.get("method") == "notifications/resources/updated":
            uri = message.get("params", {}).get("uri")
            if not (isinstance(uri, str) and self._policy.may_read(caller, self._server, uri)):
                return None
        if "result" in message and request.method != "tools/call":
            self._narrow(caller, request, message["result"])
            return json.dumps(message, separators=(",", ":")).encode()
        return part.raw

    def _narrow(self, caller: Caller, request: RpcRequest, result: Json) -> None:
        method = request.method
        if method in LISTS:
            field, kind, key = LISTS[method]
            entries = named_entries(result.get(field), key)
            if kind == "tools":
                self._catalog.notice(entries)
            result[field] = [
                entry
                for entry in entries
                if self._policy.could_allow(caller, Target(self._server, kind, entry[key]))
            ]
        elif method == "resources/read" and "contents" in result:
            # Reading a folder can return its files, each under a URI of its own.
            contents = named_entries(result["contents"], "uri")
            result["contents"] = [
                entry for entry in contents if self._policy.may_read(caller, self._server, entry["uri"])
            ]
        elif method == "completion/complete" and "uri" in request.params["ref"]:
            self._narrow_completion(caller, request.params, result.get("completion"))
        elif method == "server/discover":
            result["supportedVersions"] = [PROTOCOL_VERSION]
            hide_tasks(result.get("capabilities"))
        if method in LISTS or "cacheScope" in result:
            # A shared cache would hand it to callers that the policy refuses.
            result["cacheScope"] = "private"

    def _narrow_completion(self, caller: Caller, params: Json, completion: Any) -> None:
        """A suggested value names a resource, once it is put into the template."""
        if not (isinstance(completion, dict) and isinstance(completion.get("values"), list)):
            return
        template, name, offered = params["ref"]["uri"], params["argument"]["name"], completion["values"]
        chosen = (params.get("context") or {}).get("arguments") or {}

        def is_shown(value: object) -> bool:
            uri = _VARIABLE.sub(
                lambda use: str(value if use[1] == name else chosen.get(use[1], use[0])), template
            )
            return self._policy.could_allow(caller, Target(self._server, "resources", uri))

        completion["values"] = list(filter(is_shown, offered))
        if completion["values"] != offered:
            completion.pop("total", None)
