"""Results of 2026-07-28, in the form that older clients accept."""

from mcpweir_core.wire import eras, messages
from mcpweir_core.wire.messages import LEGACY_VERSIONS, Json, RpcError, member, without


def greeting(discovery: Json, requested: object, server: str) -> Json:
    version = requested if requested in LEGACY_VERSIONS else LEGACY_VERSIONS[0]
    offered = member(discovery, "capabilities")
    capabilities = eras.without_tasks(offered)
    if eras.has_tasks(offered) and version == "2025-11-25":
        capabilities["tasks"] = {"cancel": {}, "requests": {"tools": {"call": {}}}}
    return {
        "protocolVersion": version,
        "capabilities": capabilities,
        "serverInfo": {"name": server, "version": "", **member(discovery, "_meta", messages.META_SERVER)},
        **{key: discovery[key] for key in ("instructions",) if discovery.get(key) is not None},
    }


def plain(method: str, result: Json) -> Json:
    """Older versions allow only objects as structured results. The text that goes with them remains."""
    result = without(result, "resultType", "ttlMs", "cacheScope")
    if method == "tools/list":
        result["tools"] = [
            tool if member(tool, "outputSchema").get("type") == "object" else without(tool, "outputSchema")
            for tool in result["tools"]
        ]
    elif not isinstance(result.get("structuredContent", {}), dict):
        del result["structuredContent"]
    return result


def of_task(task_id: str, result: Json) -> Json:
    meta = member(result, "_meta") | {messages.META_RELATED_TASK: {"taskId": task_id}}
    return plain("tools/call", result) | {"_meta": meta}


def as_created_task(result: Json) -> Json:
    """For a client that has asked for a task, and so cannot read a refusal in a result."""
    if result.get("resultType") == "task":
        return {"task": eras.legacy_task(result)}
    content = result.get("content")
    if result.get("isError") and isinstance(content, list):
        raise RpcError(
            messages.INVALID_PARAMS, " ".join(str(member(block).get("text", "")) for block in content)
        )
    return plain("tools/call", result)
