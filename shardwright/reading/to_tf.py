"""The `tf.data` pipeline behind `Split.to_tf`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from shardwright.reading.cache import cached_copy
from shardwright.reading.stream import RecordFile
from shardwright.reading.tf_parse import Parser
from shardwright.schemas.errors import ConfigError
from shardwright.storage import files

_COMPRESSION_TYPES = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_INTERLEAVED_FILES = 8  # Fixed, so that a seed gives the same order on any machine.
_SHUFFLE_RECORDS, _SHUFFLE_BYTES = 100_000, 256 * 2**20
_AUTO_CACHE_BYTES = 512 * 2**20
_TYPICAL_RATIO = 4  # Of compression.
_RECORD_OVERHEAD = 200  # The bytes that TensorFlow takes to hold a record in memory.
_READ_BUFFER_BYTES = 2**20


class Share(NamedTuple):
    """Records `start` to `stop` of a file."""

    part: RecordFile
    start: int
    stop: int


def share(parts: Sequence[RecordFile], records: Mapping[str, int], worker: tuple[int, int]) -> list[Share]:
    """A run of records for worker i of n. The runs differ by one record at most, however few the files."""
    index, workers = worker
    if not 0 <= index < workers:
        raise ConfigError(f"worker: expected (i, n) with i from 0 to n - 1, got {worker}")
    total, first, shares = sum(records[part.location] for part in parts), 0, []
    low, high = total * index // workers, total * (index + 1) // workers
    for part in parts:
        count = records[part.location]
        shares.append(Share(part, max(low - first, 0), min(high - first, count)))
        first += count
    return [each for each in shares if each.start < each.stop]


def serialized(
    shares: Sequence[Share],
    records: Mapping[str, int],
    shuffle: bool,
    seed: int | None,
    cache: Any,
    repeated: bool,
) -> tf.data.Dataset:
    """One epoch of serialized records. Each pass over it has a new order, if it is shuffled."""
    for each in shares:
        each.part.check_size()
    paths, compressions = (
        [each.part.location for each in shares],
        [each.part.compression() for each in shares],
    )
    count = sum(each.stop - each.start for each in shares)
    size = count * _RECORD_OVERHEAD + sum(
        part.size * (1 if compression == "none" else _TYPICAL_RATIO) * (stop - start) / records[part.location]
        for (part, start, stop), compression in zip(shares, compressions, strict=True)
    )
    if cache == "auto":
        cache = "memory" if size <= _AUTO_CACHE_BYTES and (repeated or shuffle) else None
    if cache not in (None, "none", "memory"):
        paths, compressions = (
            [cached_copy(each.part, os.path.abspath(cache)) for each in shares],
            ["none"] * len(shares),
        )

    def read(index: tf.Tensor) -> tf.data.Dataset:
        def own(values: Sequence[Any], dtype: Any = tf.int64) -> tf.Tensor:
            return tf.gather(tf.constant(values, dtype), index)

        start, stop = own([each.start for each in shares]), own([each.stop for each in shares])
        if all(map(files.is_local, paths)):
            types = [_COMPRESSION_TYPES[compression] for compression in compressions]
            dataset = tf.data.TFRecordDataset(
                own(paths, tf.string), own(types, tf.string), _READ_BUFFER_BYTES
            )
        else:
            spec = tf.TensorSpec([None], tf.string)
            dataset = tf.data.Dataset.from_generator(
                lambda i: _payloads(shares[i].part), args=[index], output_signature=spec
            ).unbatch()
        if any((each.start, each.stop) != (0, records[each.part.location]) for each in shares):
            dataset = dataset.skip(start).take(stop - start)
        return dataset

    order = tf.data.Dataset.range(len(shares))
    if not shares:
        return tf.data.Dataset.from_tensor_slices(tf.constant([], tf.string))
    if cache == "memory":
        dataset = order.flat_map(read).apply(tf.data.experimental.assert_cardinality(count)).cache()
        return dataset.shuffle(count, seed) if shuffle else dataset
    if not shuffle:
        return order.flat_map(read)
    dataset = order.shuffle(len(shares), seed).interleave(read, _INTERLEAVED_FILES)
    return dataset.shuffle(max(min(_SHUFFLE_RECORDS, int(_SHUFFLE_BYTES * count / size)), 2), seed)


def batches(
    records: tf.data.Dataset,
    parser: Parser,
    rows: int,
    rows_per_record: int,
    batch_size: int,
    drop_remainder: bool,
    epochs: int | None,
) -> tf.data.Dataset:
    """No batch spans two epochs. The cardinality is asserted, so that a short epoch is an error."""
    if batch_size < 1 or (epochs is not None and epochs < 1):
        raise ConfigError(f"batch_size and epochs must be at least 1, got {batch_size} and {epochs}")
    if rows_per_record == 1:
        dataset = records.batch(batch_size, drop_remainder).map(
            lambda batch: parser.finish(parser.parse(batch)), tf.data.AUTOTUNE
        )
    else:
        dataset = records.batch(-(-batch_size // rows_per_record)).map(parser.parse, tf.data.AUTOTUNE)
        if all(isinstance(spec, tf.TensorSpec) for spec in dataset.element_spec.values()):
            dataset = dataset.rebatch(batch_size, drop_remainder)
        else:
            dataset = dataset.unbatch().batch(batch_size, drop_remainder)
        dataset = dataset.map(parser.finish)
    steps = rows // batch_size if drop_remainder else -(-rows // batch_size)
    return (
        dataset.apply(tf.data.experimental.assert_cardinality(steps))
        .repeat(epochs)
        .prefetch(tf.data.AUTOTUNE)
    )


def _payloads(part: RecordFile) -> Iterator[np.ndarray]:
    """For files that TensorFlow can't open itself."""
    for block in part.blocks():
        yield block.frames.payload_array().to_numpy(zero_copy_only=False)
