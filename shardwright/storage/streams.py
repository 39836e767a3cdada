"""A remote file as a stream, in bounded memory. The next range or block is under way while this one is used."""

import io
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

from shardwright.storage.store import Fetched, ReplacedError, Store

# Each request costs a round trip, and each stream holds up to three of these.
RANGE_BYTES = BLOCK_BYTES = 8 * 2**20
_FIRST_RANGE_BYTES = 2**15
_RANGES_AHEAD = 2
_BLOCKS_PER_DOUBLING = 2000  # S3 allows a file 10,000 blocks, and Azure 50,000.

Guard = Callable[[], AbstractContextManager[None]]  # Words the errors.


class RangeReader(io.RawIOBase):
    """Reads one version of a file. Ranges grow while the reads follow each other, up to the offset `until`."""

    def __init__(self, store: Store, path: str, guard: Guard, until: int | None = None) -> None:
        self._store, self._path, self._guard, self._until = store, path, guard, until
        self._size: int | None = None
        self._version: str | None = None
        self._position = self._start = self._run = 0  # `_run` counts the bytes fetched without a jump.
        self._data = memoryview(b"")
        self._ahead: deque[tuple[int, Future[Fetched]]] = deque()  # Each range's end, and its download.
        self._threads = ThreadPoolExecutor(_RANGES_AHEAD)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END and self._size is None:
            self._load(1)
        self._position = max(int(offset) + (0, self._position, self._size or 0)[whence], 0)
        return self._position

    def readinto(self, target: Any) -> int:
        """Fills `target` unless the file ends, since callers take a short read for the end."""
        view, filled = memoryview(target).cast("B"), 0
        while filled < len(view) and (self._size is None or self._position < self._size):
            if not 0 <= self._position - self._start < len(self._data):
                self._load(len(view) - filled)
            part = self._data[self._position - self._start :][: len(view) - filled]
            view[filled : filled + len(part)] = part
            filled, self._position = filled + len(part), self._position + len(part)
        return filled

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(self._left() or RANGE_BYTES), b""))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._data, self._ahead = memoryview(b""), deque()
        super().close()

    def _left(self) -> int:
        return max((self._size or 0) - self._position, 0)

    def _load(self, wanted: int) -> None:
        start = self._position
        if start != self._start + len(self._data):
            self._run, self._ahead = 0, deque()
        with self._guard():
            if self._ahead:
                found = self._ahead[0][1].result()
                self._ahead.popleft()
            else:
                found = self._fetch(start, max(min(wanted, RANGE_BYTES), self._guess(start)))
            if not len(found.data) and start < found.size:
                raise ReplacedError
        self._start, self._data, self._size, self._version = (
            start,
            memoryview(found.data),
            found.size,
            found.version,
        )
        streaming, self._run = self._run > 0, self._run + len(self._data)
        end = self._ahead[-1][0] if self._ahead else start + len(self._data)
        while (
            streaming
            and len(self._ahead) < _RANGES_AHEAD
            and end < min(found.size, self._until or found.size)
        ):
            size = self._guess(end)
            self._ahead.append((end + size, self._threads.submit(self._fetch, end, size)))
            end += size

    def _guess(self, start: int) -> int:
        size = min(max(self._run, _FIRST_RANGE_BYTES), RANGE_BYTES)
        return min(size, self._until - start) if self._until and start < self._until else size

    def _fetch(self, start: int, size: int) -> Fetched:
        return self._store.fetch(self._path, start, start + size, self._version)


class BlockWriter(io.RawIOBase):
    """The file appears when this is closed. After an exception, or if it is only dropped, it never does."""

    def __init__(self, store: Store, path: str, guard: Guard) -> None:
        self._upload, self._guard = store.upload(path), guard
        self._buffer = bytearray()
        self._written = self._blocks = 0
        self._sending: Future[None] | None = None
        self._thread = ThreadPoolExecutor(1)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("the file is closed")
        rest = whole = memoryview(data).cast("B") if len(data) else memoryview(b"")
        while len(rest) >= (
            room := (BLOCK_BYTES << self._blocks // _BLOCKS_PER_DOUBLING) - len(self._buffer)
        ):
            block, rest, self._buffer = b"".join((self._buffer, rest[:room])), rest[room:], bytearray()
            self._wait()
            self._sending, self._blocks = self._thread.submit(self._upload.add, block), self._blocks + 1
        self._buffer += rest
        self._written += len(whole)
        return len(whole)

    def close(self) -> None:
        if not self.closed:
            self._wait()
            self._sending = self._thread.submit(self._upload.commit, bytes(self._buffer))
            self._wait()
            self._end()

    def abort(self) -> None:
        if not self.closed:
            self._end()
            self._upload.abort()

    def __exit__(self, kind: Any, *_: object) -> None:
        if kind:
            self.abort()
        self.close()

    def __del__(self) -> None:
        self.abort()

    def _wait(self) -> None:
        try:
            with self._guard():
                if self._sending:
                    self._sending.result()
        except BaseException:
            self.abort()  # A block is missing, so nothing may commit the others.
            raise

    def _end(self) -> None:
        self._buffer = bytearray()
        self._thread.shutdown(wait=False)
        super().close()
