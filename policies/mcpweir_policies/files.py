"""Where a deployment keeps its policies and pins."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class PolicyFiles(NamedTuple):
    policy: Path
    candidate: Path | None
    lock: Path
    servers: Collection[str]  # behind the gateway
