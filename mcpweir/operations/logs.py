"""The server's own log, on standard error."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

from mcpweir.operations.settings import LoggingSettings

_OUR_LOGGERS = [f"mcpweir{part}" for part in ("", "_authz", "_core", "_gateway", "_policies")]


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage().strip(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def logging_config(settings: LoggingSettings) -> dict[str, Any]:
    """Libraries stay at warnings, since below that they log queries and URLs."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "text": {"format": "%(asctime)s %(levelname)s %(message)s"},
            "json": {"()": JsonFormatter},
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": settings.format}},
        "root": {"handlers": ["stderr"], "level": "ERROR" if settings.level == "error" else "WARNING"},
        "loggers": {name: {"level": settings.level.upper()} for name in _OUR_LOGGERS},
    }
