"""Fetches chosen records of a file: by its index if it has one, and else by scanning it."""

from collections.abc import Iterator

import numpy as np

from shardwright.reading.stream import Block, RecordFile
from shardwright.records import framing
from shardwright.records.framing import Frames
from shardwright.records.index import parse_index
from shardwright.schemas.errors import DataError
from shardwright.storage import files


def load_index(file: RecordFile) -> np.ndarray:
    assert file.index is not None
    assert file.expected is not None
    with file.reading(file.index) as stream:
        offsets = parse_index(stream.read())
    if offsets is None or len(offsets) - 1 != file.expected.records or offsets[-1] != file.size:
        raise DataError(f"{files.shown(file.index)}: the index is damaged")
    return offsets


def fetch(file: RecordFile, offsets: np.ndarray | None, records: np.ndarray) -> Iterator[Block]:
    """Blocks that together hold just `records`, which are ascending and distinct."""
    if offsets is None:
        first = 0
        for block in file.blocks():
            start, stop = np.searchsorted(records, [first, first + len(block.frames)])
            for a, b in _runs(records[start:stop] - first):
                yield Block(block.frames.slice(a, b), file, block.offset + int(block.frames.offsets[a]))
            first += len(block.frames)
            if stop == len(records):
                return
        raise DataError(f"{file.name}: has fewer records than it had when it was opened")
    file.check_size()
    with file.reading(until=int(offsets[records[-1] + 1])) as stream:
        for a, b in _runs(records):
            stream.seek(offsets[a])
            data = np.frombuffer(stream.read(offsets[b] - offsets[a]), np.uint8)
            found = framing.check_frames(data, b - a)[0]
            if not np.array_equal(found, offsets[a : b + 1] - offsets[a]):
                raise DataError(
                    f"{file.name}: the record at offset {offsets[a] + found[-1]} is damaged, or its index is"
                )
            yield Block(Frames(data, found), file, int(offsets[a]))


def _runs(records: np.ndarray) -> Iterator[tuple[int, int]]:
    for run in np.split(records, np.flatnonzero(np.diff(records) != 1) + 1) if len(records) else ():
        yield int(run[0]), int(run[-1]) + 1
