"""Standard error, a line for each event: as text, or as JSON for a scheduler's log."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from shardwright.schemas.errors import printable
from shardwright.schemas.locations import without_secrets

_LEVELS = {"note": "warning", "warning": "warning", "error": "error", "traceback": "error"}
_LABELLED = ("note", "warning", "error")


class _Handler(logging.Handler):
    as_json = debug = False

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        if warning or record.name == "shardwright":
            # Runners log a worker's whole traceback.
            text = (
                self.format(record)
                if self.debug
                else printable(record.getMessage().strip().rpartition("\n")[2])
            )
            write("warning" if warning else "info", without_secrets(text), logger=record.name)


_handler = _Handler()


def set_up(log_format: str, debug: bool) -> None:
    """Also takes over the warnings of libraries. Azure's own only repeat what the error says."""
    _handler.as_json, _handler.debug = log_format == "json", debug
    logging.getLogger().addHandler(_handler)
    logging.getLogger("shardwright").setLevel(logging.INFO)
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
