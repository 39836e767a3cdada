"""Standard error, a line for each event: as text, or as JSON for a scheduler's log."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from shardwright.schemas.locations import without_secrets

_LEVELS = {"note": "warning", "warning": "warning", "error": "error", "traceback": "error"}
_LABELLED = ("note", "warning", "error")


class _Handler(logging.Handler):
    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        write("warning", without_secrets(self.format(record)), logger=record.name)


_handler = _Handler(logging.WARNING)


def set_up(log_format: str) -> None:
    """Also takes over the warnings of libraries. Azure's own only repeat what the error says."""
    _handler.as_json = log_format == "json"
    logging.getLogger().addHandler(_handler)
    logging.getLogger("azure").setLevel(logging.CRITICAL)
    logging.captureWarnings(_handler.as_json)


def is_json() -> bool:
    return _handler.as_json


def write(event: str, message: str, **fields: Any) -> None:
    if is_json():
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = json.dumps(
            {"time": time, "level": _LEVELS.get(event, "info"), "event": event, "message": message, **fields}
        )
    else:
        line = f"{event}: {message}" if event in _LABELLED else message
    print(line, file=sys.stderr, flush=True)
