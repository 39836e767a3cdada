"""The `tf.data` pipeline behind `Split.to_tf`."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from shardwright.reading import tf_files
from shardwright.reading.cache import cached_copy
from shardwright.reading.stream import FILES_AT_ONCE, RecordFile
from shardwright.reading.tf_files import Share
from shardwright.reading.tf_parse import Parser
from shardwright.schemas.errors import ConfigError
from shardwright.storage import files

_INTERLEAVED_FILES = 8  # Fixed, so that a seed gives the same order on any machine.
_SHUFFLE_RECORDS, _SHUFFLE_BYTES = 100_000, 256 * 2**20
_AUTO_CACHE_BYTES = 512 * 2**20
_TYPICAL_RATIO = 4  # Of compression.
_RECORD_OVERHEAD = 200  # The bytes that TensorFlow takes to hold a record in memory.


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
    """One epoch of serialized records, singly or in blocks. Each pass over it has a new order, if it is shuffled."""
    if not shares:
        return tf.data.Dataset.from_tensor_slices(tf.constant([], tf.string))
    parts = [each.part for each in shares]
    paths, to_folder = [part.location for part in parts], cache not in (None, "none", "memory", "auto")
    files.for_each(RecordFile.check_size, parts, paths[0])
    if to_folder:
        copy = functools.partial(cached_copy, folder=os.path.abspath(cache))
        paths, compressions = files.for_each(copy, parts, paths[0], FILES_AT_ONCE), ["none"] * len(parts)
        sizes = [os.path.getsize(path) for path in paths]
    else:
        compressions = files.for_each(RecordFile.compression, parts, paths[0])
        sizes = [
            p.size * (1 if c == "none" else _TYPICAL_RATIO) for p, c in zip(parts, compressions, strict=True)
        ]
    count = sum(each.stop - each.start for each in shares)
    size = count * _RECORD_OVERHEAD + sum(
        whole * (stop - start) / records[part.location]
        for (part, start, stop), whole in zip(shares, sizes, strict=True)
    )
    if cache == "auto":
        cache = "memory" if size <= _AUTO_CACHE_BYTES and (repeated or shuffle) else None

    order = tf.data.Dataset.range(len(shares))
    if all(map(files.is_local, paths)):
        read = tf_files.from_disk(shares, records, paths, compressions)
        in_order = order.flat_map(read)
    else:
        blocks = tf_files.from_store(shares)
        # With one file in its cycle this keeps the order, and still starts on the next two.
        in_order = order.interleave(blocks, 1, num_parallel_calls=1)
        in_order = in_order.unbatch() if cache == "memory" else in_order

        def read(index: tf.Tensor) -> tf.data.Dataset:
            return blocks(index).prefetch(1).unbatch()

    if cache == "memory":
        dataset = in_order.apply(tf.data.experimental.assert_cardinality(count)).cache()
        return dataset.shuffle(count, seed) if shuffle else dataset
    if not shuffle:
        return in_order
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
    batched = records.rebatch if records.element_spec.shape.rank else records.batch
    if rows_per_record == 1:
        dataset = batched(batch_size, drop_remainder).map(
            lambda batch: parser.finish(parser.parse(batch)), tf.data.AUTOTUNE
        )
    else:
        dataset = batched(-(-batch_size // rows_per_record)).map(parser.parse, tf.data.AUTOTUNE)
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
