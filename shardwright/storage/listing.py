"""From files, folders and globs to a list of input files."""

import contextlib
import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from shardwright.schemas.errors import StorageError
from shardwright.schemas.rebuilds import Partitions
from shardwright.storage import files
from shardwright.storage.datasets import find_dataset

_GLOB = re.compile(r"[*?\[]")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_VERSION_FIELDS = ("etag", "ETag", "mtime", "ctime", "created", "last_modified", "LastModified")


@dataclass(frozen=True)
class InputFile:
    location: str
    size: int
    version: str  # Changes whenever the file is written.
    partition: tuple[tuple[str, str | None], ...] = ()  # From Hive-style folders named KEY=VALUE.
    split: str | None = None  # If source.path gives each split its own files.

    @property
    def name(self) -> str:
        return files.shown(self.location)


def list_inputs(
    patterns: Sequence[str],
    excluding: str | None = None,
    hint: str = "Check source.path",
    window: Partitions | None = None,
) -> list[InputFile]:
    """The files that `patterns` name, each once: in the order given, and by name within a pattern.

    The folder of a dataset stands for the shards of its published build.
    """
    found: dict[str, dict[str, Any]] = {}
    roots = []
    for pattern in (shard for given in patterns for shard in _shards_or_itself(given)):
        with files.translated("list", pattern):
            root, parts = _split(pattern)
            matches = sorted(_matches(root, _info(root), parts, excluding), key=lambda match: match[0])
        if not matches:
            problem = "no file matches" if _GLOB.search("".join(parts)) else "no such file or folder"
            problem = problem if parts else "the folder holds no data file"
            raise StorageError(f"{files.shown(pattern)}: {problem}. {hint}")
        roots.append(root)
        found.update(matches)
    shared = roots[0]
    while shared and not all(f"{root}/".startswith(f"{shared}/") for root in roots):
        shared = shared.rpartition("/")[0]
    return [
        InputFile(location, info["size"], _version(info), _partition(location.removeprefix(shared)))
        for location, info in found.items()
    ]


def list_names(folder: str) -> list[str]:
    with files.translated("list", folder), contextlib.suppress(FileNotFoundError):
        return sorted(name for name, _ in _children(folder))
    return []


def check_unchanged(file: InputFile) -> None:
    with files.translated("read", file.location):
        info = _info(file.location)
    if info is None or (info["size"], _version(info)) != (file.size, file.version):
        raise StorageError(f"{file.name}: changed during the build. Build again once it is complete")


def _shards_or_itself(pattern: str) -> list[str]:
    if not (published := find_dataset(pattern)):
        return [pattern]
    return [
        published.locate(shard.path) for split in published.manifest.splits.values() for shard in split.shards
    ]


def _split(pattern: str) -> tuple[str, list[str]]:
    """The longest start of `pattern` that exists as spelled, brackets and all, and the parts after it."""
    root, parts = pattern, list[str]()
    while _info(root) is None and "/" in root.split("://")[-1].rstrip("/"):
        root, part = posixpath.split(root)
        parts.insert(0, part)
    return root, parts


def _matches(
    location: str, info: dict[str, Any] | None, parts: list[str], excluding: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    if info is None or (location == excluding and info["type"] == "directory"):
        return
    if info["type"] != "directory":
        if not parts or parts == ["**"]:
            if info["type"] != "file":
                raise StorageError(f"{files.shown(location)}: not a regular file. Save it to a file first")
            yield location, info
        return
    pattern, rest = (parts[0], parts[1:]) if parts else ("*", [])
    if pattern == "**" and rest:
        yield from _matches(location, info, rest, excluding)
    for name, child in _children(location):
        # Writers leave _SUCCESS, _temporary/ and .crc files beside the data.
        hidden = name.startswith((".", "_")) and not (child["type"] == "directory" and "=" in name)
        if (not hidden or pattern[0] == name[0]) and (name == pattern or fnmatch.fnmatchcase(name, pattern)):
            yield from _matches(
                files.join(location, name), child, parts if pattern == "**" else rest, excluding
            )


def _children(folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    system, path = files.resolve(folder)
    for info in system.ls(path, detail=True):
        name = posixpath.basename(info["name"].rstrip("/"))
        yield name, (_info(files.join(folder, name)) or info) if files.is_local(folder) else info


def _info(location: str) -> dict[str, Any] | None:
    system, path = files.resolve(location)
    try:
        if not files.is_local(location):
            return dict(system.info(path))
        # The change time shows an edit even when a tool puts the modification time back.
        return {**system.info(os.path.realpath(path)), "ctime": os.stat(path).st_ctime_ns}
    except (FileNotFoundError, NotADirectoryError):
        return None


def _version(info: dict[str, Any]) -> str:
    # A file system may give a time as a datetime in one call and as a number in another.
    found = (info[field] for field in _VERSION_FIELDS if field in info)
    return " ".join(str(value.timestamp() if isinstance(value, datetime) else value) for value in found)


def _partition(relative: str) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.partition("=") for folder in relative.split("/")[:-1])
    return tuple(
        (unquote(key), None if value in ("", _HIVE_NULL) else unquote(value))
        for key, equals, value in pairs
        if key and equals
    )
