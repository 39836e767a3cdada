"""Single files and folders. A location is an absolute local path or a URL.

Every failure of the file system leaves here as a StorageError that names the location and the cause.
"""

import contextlib
import errno
import functools
import os
import posixpath
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote

from shardwright.schemas.errors import StorageError, printable
from shardwright.storage.remote import is_quoted, resolve
from shardwright.storage.store import Entry, RemoteError
from shardwright.storage.streams import BlockWriter, RangeReader

A = TypeVar("A")
B = TypeVar("B")
_CACHED_BYTES = 8 * 2**20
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


@contextlib.contextmanager
def translated(action: str, location: str) -> Iterator[None]:
    try:
        yield
    except RemoteError as error:
        raise StorageError(f"{shown(location)}: can't {action}: {error.strerror}") from None
    except OSError as error:
        code = errno.ENOENT if isinstance(error, FileNotFoundError) else error.errno
        cause = os.strerror(code) if code else printable(f"{type(error).__name__}: {error}")
        advice = f". {_ADVICE[code]}" if code in _ADVICE else ""
        raise StorageError(f"{shown(location)}: can't {action}: {cause}{advice}") from error


def for_each(function: Callable[[A], B], items: Sequence[A], location: str, most: int = 16) -> list[B]:
    """`map`, for work that waits on the store of `location`: many at once if that is remote."""
    if is_local(location) or len(items) < 2:
        return list(map(function, items))
    pool = ThreadPoolExecutor(most)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def open_to_read(location: str, until: int | None = None) -> Any:
    """`until` is the offset where reading is expected to stop, so that no more is downloaded."""
    guard = functools.partial(translated, "read", location)
    with guard():
        return open(location, "rb") if is_local(location) else RangeReader(*resolve(location), guard, until)


def open_to_write(location: str) -> Any:
    guard = functools.partial(translated, "write", location)
    with guard():
        return open(location, "wb") if is_local(location) else BlockWriter(*resolve(location), guard)


@contextlib.contextmanager
def reading(location: str, until: int | None = None) -> Iterator[BinaryIO]:
    with translated("read", location), open_to_read(location, until) as stream:
        yield stream


@contextlib.contextmanager
def writing(location: str) -> Iterator[BinaryIO]:
    with translated("write", location), open_to_write(location) as stream:
        yield stream


class Writer:
    """A new file, written from start to end.

    One that is `lasting` must reach the disk anyway, so it goes there as it is written and leaves the page
    cache. Fresh pages for gigabytes of it can cost more than making the records does.
    """

    def __init__(self, location: str, lasting: bool = False) -> None:
        self._location, self._stream = location, open_to_write(location)
        self._passes_cache = lasting and is_local(location) and hasattr(os, "posix_fadvise")
        self._cached = 0

    def write(self, data: bytes | memoryview) -> None:
        with translated("write", self._location):
            self._cached += self._stream.write(data)
        if self._passes_cache and self._cached >= _CACHED_BYTES:
            self._cached = 0
            with contextlib.suppress(OSError):
                os.posix_fadvise(self._stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def close(self) -> None:
        with translated("write", self._location):
            self._stream.close()


def read_bytes(location: str) -> bytes:
    with reading(location) as stream:
        return stream.read()


def write_bytes(location: str, data: bytes) -> None:
    with writing(location) as stream:
        stream.write(data)


def flush(location: str) -> None:
    """Returns once a local file's content is on the disk."""
    if is_local(location):
        with translated("write", location):
            descriptor = os.open(location, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def copy(source: str, destination: str) -> None:
    """Within one store, the server does it."""
    with translated("write", destination):
        if not (is_local(source) or is_local(destination)):
            (store, path), (other, target) = resolve(source), resolve(destination)
            if store == other:
                store.copy(path, target)
                return
        with reading(source) as original, writing(destination) as stream:
            shutil.copyfileobj(original, stream, 2**22)


def rename(source: str, destination: str) -> None:
    if is_local(source):
        with translated("write", destination):
            os.replace(source, destination)
    else:
        copy(source, destination)
        remove(source)


def info(location: str, folders: bool = True) -> Entry | None:
    """None if nothing is there. Without `folders`, that may also be the answer for a folder."""
    with translated("read", location):
        if not is_local(location):
            store, path = resolve(location)
            return store.info(path, folders)
        try:
            found = os.stat(location)
        except (FileNotFoundError, NotADirectoryError):
            return None
    kind = "directory" if stat.S_ISDIR(found.st_mode) else "file" if stat.S_ISREG(found.st_mode) else "other"
    # The change time shows an edit even when a tool puts the modification time back.
    version = f"{found.st_mtime_ns} {found.st_ctime_ns}"
    return Entry(os.path.basename(location), kind, found.st_size, version, found.st_mtime)


def size_of(location: str) -> int | None:
    """The size of a file, or None if there is none."""
    found = info(location, folders=False)
    return found.size if found else None


def children(folder: str, start: str = "") -> list[tuple[str, Entry]]:
    """The location and entry of all in `folder` whose names begin with `start`. A missing folder has none."""
    with translated("list", folder), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if is_local(folder):
            names = [name for name in os.listdir(folder) if name.startswith(start)]
            return [(join(folder, name), info(join(folder, name)) or Entry(name, "other")) for name in names]
        store, path = resolve(folder)
        spelled = functools.partial(quote, safe="=[]") if is_quoted(folder) else str
        return [
            (join(folder, spelled(e.name)), e)
            for e in store.children(path, start)
            if e.name.startswith(start)
        ]
    return []


def make_folder(location: str) -> None:
    with translated("make the folder", location):
        if is_local(location):
            os.makedirs(location, exist_ok=True)
        else:
            store, path = resolve(location)
            store.make_folder(path)


def remove(location: str) -> None:
    with translated("remove", location), contextlib.suppress(FileNotFoundError):
        if is_local(location):
            os.remove(location)
        else:
            store, path = resolve(location)
            store.remove(path)


def remove_folder(location: str) -> None:
    if is_local(location):
        with translated("remove", location), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(location)
        return
    inside = children(location := location.rstrip("/"))
    for_each(remove, [child for child, entry in inside if entry.kind != "directory"], location)
    for child, entry in inside:
        if entry.kind == "directory":
            remove_folder(child)
    with translated("remove", location):
        store, path = resolve(location)
        store.remove_empty_folder(path)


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
