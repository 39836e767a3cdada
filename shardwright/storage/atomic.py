"""Changes to small files that other processes see whole, and that never overwrite a change of theirs."""

import contextlib
import fcntl
import os
import posixpath
import uuid
from collections.abc import Callable, Iterator

from shardwright.storage import files
from shardwright.storage.remote import resolve
from shardwright.storage.store import ReplacedError

_FIRST_BYTES = 2**22


def read(location: str) -> bytes | None:
    """The content of a file that may be missing, or be replaced at any moment."""
    with files.translated("read", location):
        if not files.is_local(location):
            return _read_remote(location)[0]
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), open(location, "rb") as stream:
            return stream.read()
    return None


def write(location: str, data: bytes, scratch: str) -> None:
    """Readers see the old content or the new. On a disk it goes through the folder `scratch`."""
    if not files.is_local(location):
        files.write_bytes(location, data)
        return
    temporary = draft_of(location, scratch)
    files.write_bytes(temporary, data)
    files.flush(temporary)
    files.rename(temporary, location)


def draft_of(location: str, scratch: str) -> str:
    """Always the same name, so that what a killed process leaves there can be found."""
    return files.join(scratch, f".{posixpath.basename(location)}.new")


def update(location: str, change: Callable[[bytes | None], bytes | None], scratch: str) -> bool:
    """Writes what `change` makes of the content, unless that is None. Gives whether it did.

    If another process gets in between, `change` is called again, with that one's content.
    """
    if files.is_local(location):
        with locked(posixpath.dirname(location)):
            if (data := change(read(location))) is not None:
                write(location, data, scratch)
        return data is not None
    with files.translated("write", location):
        store, path = resolve(location)
        data = None
        while True:
            content, version = _read_remote(location)
            if data is not None and content == data:  # It was written, and only the reply was lost.
                return True
            if (data := change(content)) is None or store.swap(path, data, version):
                return data is not None


def link(location: str, target: str, scratch: str) -> None:
    """Points a local symbolic link at `target` in one step."""
    temporary = files.join(scratch, f".{uuid.uuid4().hex}")
    with files.translated("link", location):
        os.symlink(target, temporary)
        os.replace(temporary, location)


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """One process at a time, in a local folder. The system releases the lock of a process that is killed."""
    with files.translated("write", folder):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _read_remote(location: str) -> tuple[bytes | None, str | None]:
    store, path = resolve(location)
    while True:
        try:
            first = store.fetch(path, 0, _FIRST_BYTES, None)
            rest = (
                store.fetch(path, len(first.data), first.size, first.version).data
                if first.size > len(first.data)
                else b""
            )
            return b"".join((first.data, rest)), first.version
        except FileNotFoundError:
            return None, None
        except ReplacedError:
            continue
