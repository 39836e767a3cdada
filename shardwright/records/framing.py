"""TFRecord frames: an 8-byte length, its checksum, the payload, and the payload's checksum."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shardwright.records.crc import masked_crc
from shardwright.records.machine import address_of, inline, kernel, load64, store32, store64

HEADER_SIZE, FOOTER_SIZE = 12, 4
FRAME_OVERHEAD = HEADER_SIZE + FOOTER_SIZE


@dataclass(frozen=True)
class Frames:
    """Whole framed records, back to back. Record `i` is `data[offsets[i]:offsets[i + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def parse(cls, data: bytes, records: int) -> "Frames":
        """Finds the records in bytes that Shardwright framed. Checksums are not verified."""
        array, offsets = np.frombuffer(data, np.uint8), np.zeros(records + 1, np.int64)
        if not _find_offsets(array, offsets):
            raise ValueError(f"{len(data)} bytes are not {records} framed records")
        return cls(array, offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def slice(self, start: int, stop: int) -> "Frames":
        offsets = self.offsets[start : stop + 1]
        return Frames(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def payloads(self) -> Iterator[bytes]:
        data, offsets = self.data.data, self.offsets.tolist()
        for start, stop in pairwise(offsets):
            yield bytes(data[start + HEADER_SIZE : stop - FOOTER_SIZE])


def runs(offsets: np.ndarray, size: int) -> Iterator[tuple[int, int]]:
    """Cuts records into (start, stop) runs of at most `size` bytes. A larger record is a run alone."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + size, "right")) - 1)
        yield start, stop
        start = stop


@inline
def seal(frame: int, payload_size: int) -> None:
    """Writes the length and both checksums around a payload that is already in place."""
    store64(frame, payload_size)
    store32(frame + 8, masked_crc(frame, 8))
    store32(frame + HEADER_SIZE + payload_size, masked_crc(frame + HEADER_SIZE, payload_size))


@kernel
def _find_offsets(data: np.ndarray, offsets: np.ndarray) -> bool:
    position = 0
    for record in range(1, len(offsets)):
        room = len(data) - position - FRAME_OVERHEAD
        if room < 0:
            return False
        size = load64(address_of(data) + position)
        if not 0 <= size <= room:
            return False
        position += size + FRAME_OVERHEAD
        offsets[record] = position
    return position == len(data)
