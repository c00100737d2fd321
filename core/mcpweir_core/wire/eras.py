"""What corresponds to what, between 2026-07-28 and the versions before it."""

from typing import Literal

from mcpweir_core.wire.messages import (
    META_RELATED_TASK,
    MISSING_CAPABILITY,
    TASKS_EXTENSION,
    Json,
    RpcError,
    member,
    without,
)

Era = Literal["modern", "legacy"]

# A key of the `subscriptions/listen` filter: its capability, and its notification.
LIST_CHANGES = {
    f"{kind}ListChanged": (kind, f"notifications/{kind}/list_changed")
    for kind in ("tools", "prompts", "resources")
}
RESOURCE_UPDATED = "notifications/resources/updated"
# Marks an `input_required` whose answers may be `{"error": ...}`, as an older server's questions allow.
RELAYS_ERRORS = "mcpweir/relays-errors"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
CACHEABLE = frozenset(
    {
        "server/discover",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "resources/read",
    }
)

_MODERN_TASK_KEYS = {"ttl": "ttlMs", "pollInterval": "pollIntervalMs"}
_COMMON_TASK_KEYS = ("taskId", "status", "statusMessage", "createdAt", "lastUpdatedAt")


def modern_task(task: Json) -> Json:
    renamed = {new: task[old] for old, new in _MODERN_TASK_KEYS.items() if old in task}
    return {key: task[key] for key in _COMMON_TASK_KEYS if key in task} | renamed


def legacy_task(task: Json) -> Json:
    renamed = {old: task[new] for old, new in _MODERN_TASK_KEYS.items() if new in task}
    return {key: task[key] for key in _COMMON_TASK_KEYS if key in task} | renamed


def unrelated(value: Json) -> Json:
    """Without its task's id, since the two sides of the gateway know the task by different ones."""
    meta = without(member(value, "_meta"), META_RELATED_TASK)
    return without(value, "_meta") | ({"_meta": meta} if meta else {})


def with_tasks(capabilities: Json) -> Json:
    return capabilities | {"extensions": member(capabilities, "extensions") | {TASKS_EXTENSION: {}}}


def without_tasks(capabilities: Json) -> Json:
    extensions = without(member(capabilities, "extensions"), TASKS_EXTENSION)
    return without(capabilities, "tasks", "extensions") | ({"extensions": extensions} if extensions else {})


def has_tasks(capabilities: Json) -> bool:
    return TASKS_EXTENSION in member(capabilities, "extensions")


def tasks_required() -> RpcError:
    required = {"requiredCapabilities": with_tasks({})}
    return RpcError(MISSING_CAPABILITY, "This needs a client with the Tasks extension.", data=required)
