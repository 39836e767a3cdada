"""The framed records of one file, checked as they are read."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib

from shardwright.records import framing
from shardwright.records.compression import ZlibReader
from shardwright.records.examples import MAX_RECORD_BYTES
from shardwright.records.framing import FRAME_OVERHEAD, HEADER_SIZE, Frames
from shardwright.schemas.errors import DataError, StorageError
from shardwright.schemas.manifest import Shard
from shardwright.storage import files
from shardwright.storage.datasets import check_not_pruned

BLOCK_BYTES = 8 * 2**20
FILES_AT_ONCE = 4  # When whole remote files are read.
_MOST_RECORDS = 2**16  # In a block, since decoding takes memory for each record and key.
_PROBLEMS = {
    framing.BAD_LENGTH: "its length fails its checksum",
    framing.BAD_DATA: "its data fails its checksum",
}


@dataclass(frozen=True)
class Block:
    frames: Frames
    file: "RecordFile"
    offset: int  # Of its first record, before compression.
    stored_bytes: int = 0

    def damaged(self, record: int, problem: str) -> DataError:
        return DataError(
            f"{self.file.name}: the record at offset {self.offset + self.frames.offsets[record]} {problem}"
        )


@dataclass(frozen=True)
class RecordFile:
    """`expected` is what a manifest says of the file. A file from another writer has none."""

    location: str
    size: int
    expected: Shard | None = None
    index: str | None = None
    version: str = ""

    @property
    def name(self) -> str:
        return files.shown(self.location)

    @contextlib.contextmanager
    def reading(self, location: str | None = None, until: int | None = None) -> Iterator[BinaryIO]:
        """The file, or another `location` of its build."""
        try:
            with files.reading(location or self.location, until) as stream:
                yield stream
        except StorageError:
            with contextlib.suppress(DataError):
                check_not_pruned(self.location)
            raise

    def compression(self) -> str:
        with self.reading(until=HEADER_SIZE) as stream:
            return _compression_of(stream.read(HEADER_SIZE))

    def check_size(self) -> None:
        size = files.size_of(self.location)
        if size is None:
            check_not_pruned(self.location)
            raise StorageError(
                f"{self.name}: the shard is missing. If a newer build replaced it, open the dataset again"
            )
        if size != self.size:
            raise DataError(
                f"{self.name}: has {size:,} bytes and should have {self.size:,}, "
                f"so it is damaged from offset {min(size, self.size)}"
            )

    def blocks(self, block_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """Never stops early in silence: a file that ends between two records fails on its count."""
        self.check_size()
        records = offset = reported = 0
        with self.reading() as stored:
            stream, limit = self._opened(stored)
            data, final, size = np.empty(0, np.uint8), False, min(block_bytes, 4 * self.size + 1)
            while len(data) or not final:
                offsets, status, wanted = framing.check_frames(data, _MOST_RECORDS)
                if len(offsets) > 1:
                    used = int(offsets[-1])
                    yield Block(Frames(data[:used], offsets), self, offset, stored.tell() - reported)
                    data, records, offset, reported = (
                        data[used:],
                        records + len(offsets) - 1,
                        offset + used,
                        stored.tell(),
                    )
                elif status in _PROBLEMS:
                    raise self._damaged(
                        offset, _PROBLEMS[status] + ". Is this a TFRecord file?" * (offset == 0)
                    )
                elif wanted > MAX_RECORD_BYTES or wanted < 0:
                    raise self._damaged(
                        offset, f"it claims {wanted % 2**64:,} bytes, more than any record can have"
                    )
                elif final or (len(data) and offset + wanted + FRAME_OVERHEAD > limit):
                    raise self._damaged(offset, "the file ends inside it")
                else:  # Grows only with the bytes that really come, whatever the length claims.
                    data, final = self._more(stream, data, max(size, len(data)), offset)
        if self.expected and records != self.expected.records:
            raise DataError(
                f"{self.name}: ends at offset {offset} with {records:,} records, and should have {self.expected.records:,}"
            )

    def _opened(self, stored: BinaryIO) -> tuple[Any, float]:
        """The stream of frames, and its size if that is known."""
        compression = _compression_of(stored.read(HEADER_SIZE))
        stored.seek(0)
        if compression == "none":
            return stored, self.size
        return igzip.IGzipFile(fileobj=stored) if compression == "gzip" else ZlibReader(stored), np.inf

    def _more(self, stream: Any, rest: np.ndarray, size: int, offset: int) -> tuple[np.ndarray, bool]:
        data = np.frombuffer(pa.allocate_buffer(len(rest) + size), np.uint8)
        data[: len(rest)], filled = rest, len(rest)
        try:
            while filled < len(data) and (got := stream.readinto(data[filled:].data)):
                filled += got
        except (EOFError, igzip.BadGzipFile, isal_zlib.error):  # type: ignore[misc]
            raise DataError(
                f"{self.name}: the compressed data after offset {offset} is cut short or damaged"
            ) from None
        return data[:filled], filled < len(data)

    def _damaged(self, offset: int, problem: str) -> DataError:
        return DataError(f"{self.name}: the record at offset {offset} is damaged: {problem}")


def _compression_of(head: bytes) -> str:
    if framing.starts_a_frame(head) or len(head) < 2:
        return "none"
    is_zlib = head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0
    return "gzip" if head.startswith(b"\x1f\x8b") else "zlib" if is_zlib else "none"
