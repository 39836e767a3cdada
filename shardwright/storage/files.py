"""Single files and folders. A location is an absolute local path or a URL.

Every failure of the file system leaves here as a StorageError that names the location and the cause.
"""

import contextlib
import errno
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator
from typing import Any, BinaryIO

import fsspec

from shardwright.schemas.errors import StorageError, printable

_ADVICE = {
    errno.ENOSPC: "Free some space, or choose another output path",
    errno.EDQUOT: "Free some space, or choose another output path",
    errno.EACCES: "Check its permissions",
    errno.EROFS: "Choose another output path",
    errno.ENOTDIR: "A part of that path is a file",
    errno.EEXIST: "It is a file, and a folder is needed",
}


def is_local(location: str) -> bool:
    return "://" not in location


def join(location: str, *parts: str) -> str:
    return posixpath.join(location, *parts)


def shown(location: str) -> str:
    """`location` for a message: relative if it is under the working directory."""
    return printable(location.removeprefix(os.getcwd() + "/"))


def resolve(location: str) -> tuple[Any, str]:
    """The fsspec file system for `location`, and the path within it."""
    if is_local(location):
        return fsspec.filesystem("file"), location
    try:
        return fsspec.core.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise StorageError(f"{shown(location)}: {printable(str(error))}") from error


@contextlib.contextmanager
def translated(action: str, location: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else printable(f"{type(error).__name__}: {error}")
        advice = f". {_ADVICE[error.errno]}" if error.errno in _ADVICE else ""
        raise StorageError(f"{shown(location)}: can't {action}: {cause}{advice}") from error


@contextlib.contextmanager
def reading(location: str) -> Iterator[BinaryIO]:
    system, path = resolve(location)
    with translated("read", location), system.open(path, "rb") as stream:
        yield stream


@contextlib.contextmanager
def writing(location: str) -> Iterator[BinaryIO]:
    system, path = resolve(location)
    with translated("write", location), system.open(path, "wb") as stream:
        yield stream


class Writer:
    """A new file, written from start to end."""

    def __init__(self, location: str) -> None:
        self._location = location
        system, path = resolve(location)
        with translated("write", location):
            self._stream = system.open(path, "wb")

    def write(self, data: bytes | memoryview) -> None:
        with translated("write", self._location):
            self._stream.write(data)

    def close(self) -> None:
        with translated("write", self._location):
            self._stream.close()


def read_bytes(location: str) -> bytes:
    with reading(location) as stream:
        return stream.read()


def write_bytes(location: str, data: bytes) -> None:
    with writing(location) as stream:
        stream.write(data)


def replace_bytes(location: str, data: bytes, scratch: str) -> None:
    """Writes a file in one step, through the folder `scratch`: readers see the old or the new content."""
    temporary = join(scratch, f".{uuid.uuid4().hex}")
    write_bytes(temporary, data)
    flush(temporary)
    rename(temporary, location)


def replace_link(location: str, target: str, scratch: str) -> None:
    """Points a local symbolic link at `target` in one step."""
    temporary = join(scratch, f".{uuid.uuid4().hex}")
    with translated("link", location):
        os.symlink(target, temporary)
        os.replace(temporary, location)


def flush(location: str) -> None:
    """Returns once a local file's content is on the disk."""
    if is_local(location):
        with translated("write", location):
            descriptor = os.open(location, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def rename(source: str, destination: str) -> None:
    with translated("write", destination):
        if is_local(source):
            os.replace(source, destination)
        else:
            system, path = resolve(source)
            system.mv(path, resolve(destination)[1])


def size_of(location: str) -> int | None:
    """The size of a file, or None if there is none."""
    system, path = resolve(location)
    with translated("read", location), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return int(system.size(path))
    return None


def make_folder(location: str) -> None:
    system, path = resolve(location)
    with translated("make the folder", location):
        system.makedirs(path, exist_ok=True)


def remove_folder(location: str) -> None:
    system, path = resolve(location)
    with translated("remove", location), contextlib.suppress(FileNotFoundError):
        if is_local(location):
            shutil.rmtree(path)  # fsspec would take brackets in the path for a pattern.
        else:
            system.rm(path, recursive=True)


def check_writable(location: str) -> None:
    """Raises what making the local folder `location` would raise, without making it."""
    if is_local(location):
        existing = location
        while not os.path.lexists(existing):
            existing = os.path.dirname(existing)
        with translated("write", location):
            if not os.path.isdir(existing):
                raise OSError(errno.EEXIST if existing == location else errno.ENOTDIR, "")
            if not os.access(existing, os.W_OK | os.X_OK):
                raise OSError(errno.EACCES, "")


def link_target(location: str) -> str | None:
    return os.readlink(location) if os.path.islink(location) else None
