"""`audit_log` in mcpweir.yaml."""

from typing import Annotated

from pydantic import Field

from mcpweir_core.yaml_file import Section


class AuditSettings(Section):
    folder: str = ".mcpweir/audit"
    rotate_at_mib: Annotated[int, Field(ge=1)] = 64
