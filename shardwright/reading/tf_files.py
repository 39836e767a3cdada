"""The records of one file as a `tf.data.Dataset`. Each reader takes the file's number, as a tensor."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from shardwright.reading.shutdown import readers
from shardwright.reading.stream import RecordFile
from shardwright.records.framing import FRAME_OVERHEAD, HEADER_SIZE
from shardwright.schemas.manifest import MANIFEST_NAME
from shardwright.storage import files

_COMPRESSION_TYPES = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_READ_BUFFER_BYTES = 2**20
_BLOCK_BYTES = 2**21

Reader = Callable[[tf.Tensor], tf.data.Dataset]


class Share(NamedTuple):
    """Records `start` to `stop` of a file."""

    part: RecordFile
    start: int
    stop: int


def from_disk(
    shares: Sequence[Share], records: Mapping[str, int], paths: Sequence[str], compressions: Sequence[str]
) -> Reader:
    """Single records, by TensorFlow's own operations alone, so that the dataset can be serialized."""
    first = shares[0].part
    build = first.location.rsplit("/", 3)[0] if first.expected and paths[0] == first.location else None

    def read(index: tf.Tensor) -> tf.data.Dataset:
        def own(values: Sequence[Any], dtype: Any = tf.int64) -> tf.Tensor:
            return tf.gather(tf.constant(values, dtype), index)

        with tf.control_dependencies([_assert_not_pruned(build)] if build else []):
            path = own(paths, tf.string)
        types = [_COMPRESSION_TYPES[compression] for compression in compressions]
        dataset = tf.data.TFRecordDataset(path, own(types, tf.string), _READ_BUFFER_BYTES)
        if any((each.start, each.stop) != (0, records[each.part.location]) for each in shares):
            start, stop = own([each.start for each in shares]), own([each.stop for each in shares])
            dataset = dataset.skip(start).take(stop - start)
        return dataset

    return read


def from_store(shares: Sequence[Share]) -> Reader:
    """Vectors of records, for files that TensorFlow can't open. Python runs once for each block of megabytes."""
    numbers = tf.TensorSpec([None], tf.int32)

    def read(index: tf.Tensor) -> tf.data.Dataset:
        blocks = tf.data.Dataset.from_generator(
            lambda i: readers.guarded(_blocks(shares[i])),
            args=[index],
            output_signature=(tf.TensorSpec([], tf.string), numbers, numbers),
        )
        return blocks.map(
            lambda data, starts, sizes: tf.ensure_shape(tf.strings.substr(data, starts, sizes), [None])
        )

    return read


def _blocks(share: Share) -> Iterator[tuple[bytes, np.ndarray, np.ndarray]]:
    first = 0
    for block in share.part.blocks(_BLOCK_BYTES):
        if first >= share.stop:
            return
        start, stop = max(share.start - first, 0), min(share.stop - first, len(block.frames))
        if start < stop:
            frames = block.frames.slice(start, stop)
            offsets = frames.offsets.astype(np.int32)
            yield frames.data.tobytes(), offsets[:-1] + HEADER_SIZE, np.diff(offsets) - FRAME_OVERHEAD
        first += len(block.frames)


def _assert_not_pruned(build: str) -> Any:
    # A backslash would stop the match altogether, and `?` stands for any character.
    pattern = re.sub(r"[*\[\]\\]", "?", files.join(build, MANIFEST_NAME))
    message = f"PrunedBuildError: {files.shown(build)} has been pruned. Open the dataset again"
    return tf.debugging.Assert(tf.size(tf.io.matching_files(pattern)) > 0, [message])
