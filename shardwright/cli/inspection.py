"""What `inspect` prints. It loads no Arrow, so that it answers at once."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from shardwright.cli.summary import counted, matrix_lines, size_text
from shardwright.schemas.errors import printable
from shardwright.schemas.manifest import FeatureEntry, Manifest

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def inspection_text(found: Mapping[str, Any]) -> str:
    """`found` is a manifest, or its `features` and `splits` alone."""
    facts = []
    if "build" in found:
        manifest = Manifest.model_validate(found)
        facts = [
            (
                "build",
                f"{manifest.build}, format {manifest.format_version}, compression {manifest.compression}",
            )
        ]
        facts += matrix_lines(manifest)
    for name, split in found["splits"].items():
        records = f" in {counted(split['records'], 'record')}" if split["records"] != split["rows"] else ""
        size = size_text(sum(shard["bytes"] for shard in split["shards"]))
        facts.append(
            (
                name,
                f"{counted(split['rows'], 'row')}{records}, {counted(len(split['shards']), 'shard')}, {size}",
            )
        )
    rows = sum(split["rows"] for split in found["splits"].values())
    table = [("feature", "type", "missing", "range")]
    for name, fields in found["features"].items():
        entry = FeatureEntry.model_validate(fields)
        missing = entry.statistics.get("missing")
        share = "" if missing is None else f"{missing / rows:.1%}" if missing else "0"
        table.append((printable(name), str(entry.value_type), share, _range(entry)))
    widths = [min(max(len(row[column]) for row in table), 40) for column in range(3)]
    lines = [f"{a:<{widths[0]}}  {b:<{widths[1]}}  {c:>{widths[2]}}  {d}".rstrip() for a, b, c, d in table]
    return "\n".join([*(printable(f"{label:<9} {text}") for label, text in facts), "", *lines])


def _range(entry: FeatureEntry) -> str:
    found, parts = entry.statistics, []
    if "min" in found:
        parts.append(f"{_value(found['min'], entry)} to {_value(found['max'], entry)}")
    if entry.list_depth and "min_length" in found:
        parts.append(f"lengths {found['min_length']:,} to {found['max_length']:,}")
    return ", ".join(parts)


def _value(stored: float, entry: FeatureEntry) -> str:
    try:
        if entry.type == "date":
            return str((datetime(1970, 1, 1) + timedelta(days=stored)).date())
        if entry.type == "timestamp":
            return str(datetime(1970, 1, 1) + timedelta(seconds=stored // _PER_SECOND[entry.unit or "us"]))
    except OverflowError:
        pass
    if entry.type == "decimal":
        return f"{Decimal(stored).scaleb(-(entry.scale or 0)):f}"
    return f"{stored:.7g}" if isinstance(stored, float) else str(stored)
