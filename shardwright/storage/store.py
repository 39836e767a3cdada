"""What Shardwright needs of a remote store, and that in terms of any fsspec file system."""

import contextlib
import posixpath
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from shardwright.schemas.errors import printable
from shardwright.schemas.locations import without_secrets

_VERSION_FIELDS = ("etag", "ETag", "mtime", "created", "last_modified", "LastModified")
_TIME_FIELDS = ("mtime", "LastModified", "created")
_WITHOUT_FOLDERS = {"s3", "gs", "gcs"}  # There, making a folder would make the bucket.


class Entry(NamedTuple):
    name: str
    kind: str  # "file", "directory", or on a local disk "other".
    size: int = 0
    version: str = ""  # Changes whenever the file is written.
    modified: float = 0.0


class Fetched(NamedTuple):
    data: bytes | memoryview
    size: int  # Of the whole file.
    version: str


class RemoteError(OSError):
    """A failure that is already in words for the user. It has an errno, so that no parser takes it for bad data."""

    def __init__(self, text: str) -> None:
        super().__init__(-1, printable(without_secrets(text)))


class ReplacedError(RemoteError):
    def __init__(self) -> None:
        super().__init__("it was replaced or removed while it was being read. Try again once it is complete")


class Upload(Protocol):
    """Nothing shows under the file's name before `commit`."""

    def add(self, block: bytes) -> None: ...
    def commit(self, last: bytes) -> None: ...
    def abort(self) -> None: ...


class Store:
    """Its methods raise only OSError, and FileNotFoundError for a file that is not there.

    s3fs and gcsfs retry by themselves.
    """

    def __init__(self, system: Any) -> None:
        self._system = system

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and self._system is other._system

    def info(self, path: str, folders: bool = True) -> Entry | None:
        """Without `folders`, a store may save itself the search for one."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), _as_os_errors():
            return _entry(self._system.info(path))
        return None

    def children(self, folder: str, start: str = "") -> list[Entry]:
        """At least those whose names begin with `start`."""
        with _as_os_errors():
            found = self._system.ls(folder, detail=True)
        return [_entry(info) for info in found if info["name"].strip("/") != folder.strip("/")]

    def fetch(self, path: str, start: int, stop: int, version: str | None) -> Fetched:
        """Bytes `start` to `stop`, as far as there are any, of this `version` of the file and no other."""
        before = self.info(path) if version is None else None
        with _as_os_errors():
            if before and start >= before.size:
                return Fetched(b"", before.size, before.version)
            data = self._system.cat_file(path, start=start, end=stop)
        after = self.info(path)
        if after is None or after.version != (before.version if before else version):
            raise ReplacedError
        return Fetched(data, after.size, after.version)

    def upload(self, path: str) -> Upload:
        return _FsspecUpload(self._system, path)

    def swap(self, path: str, data: bytes, version: str | None) -> bool:
        """Writes the file if it is at `version`, or absent for None. fsspec can't do that in one step."""
        found = self.info(path)
        if unchanged := (found.version if found else None) == version:
            self.upload(path).commit(data)
        return unchanged

    def copy(self, source: str, destination: str) -> None:
        """Returns once the copy is whole."""
        with _as_os_errors():
            self._system.cp_file(source, destination)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError), _as_os_errors():
            self._system.rm_file(path)

    def make_folder(self, path: str) -> None:
        if _WITHOUT_FOLDERS.isdisjoint(self._system.protocol):
            with _as_os_errors():
                self._system.makedirs(path, exist_ok=True)

    def remove_empty_folder(self, path: str) -> None:
        if _WITHOUT_FOLDERS.isdisjoint(self._system.protocol):
            with contextlib.suppress(FileNotFoundError), _as_os_errors():
                self._system.rmdir(path)


class _FsspecUpload:
    def __init__(self, system: Any, path: str) -> None:
        self._system, self._path = system, path
        self._stream: Any = None

    def add(self, block: bytes) -> None:
        with _as_os_errors():
            self._stream = self._stream or self._system.open(
                self._path, "wb", block_size=max(len(block), 5 * 2**20)
            )
            self._stream.write(block)

    def commit(self, last: bytes) -> None:
        self.add(last)
        with _as_os_errors():
            self._stream.close()

    def abort(self) -> None:
        if self._stream:
            with contextlib.suppress(Exception):
                self._stream.discard()
                self._stream.closed = True  # Or fsspec would commit it when it is collected.


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise
    except Exception as error:  # Each store's library has a hierarchy of its own.
        raise RemoteError(f"{type(error).__name__}: {error}"[:300]) from None


def _entry(info: dict[str, Any]) -> Entry:
    # A file system may give a time as a datetime in one call and as a number in another.
    plain = {key: value.timestamp() if isinstance(value, datetime) else value for key, value in info.items()}
    version = next((str(plain[field]) for field in _VERSION_FIELDS if plain.get(field)), "")
    modified = next((plain[field] for field in _TIME_FIELDS if isinstance(plain.get(field), float)), 0.0)
    return Entry(
        posixpath.basename(info["name"].rstrip("/")), info["type"], info.get("size") or 0, version, modified
    )
