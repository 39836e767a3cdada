"""One split of a dataset, and the ways to read it."""

import functools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pyarrow as pa

from shardwright.reading import access, tables
from shardwright.reading.schema import Schema
from shardwright.reading.stream import BLOCK_BYTES, FILES_AT_ONCE, Block, RecordFile
from shardwright.records.framing import Frames
from shardwright.schemas.errors import ConfigError, DataError, needing_tensorflow, quote_some
from shardwright.schemas.manifest import Manifest
from shardwright.schemas.stored import COL_INDEX, ROW_INDEX, VALUE
from shardwright.storage.files import for_each
from shardwright.storage.logins import Carrier

if TYPE_CHECKING:
    import pandas as pd
    import scipy.sparse
    import tensorflow as tf

Row = dict[str, Any]


class Split:
    """A sequence of rows, whether or not they are packed into records. It can be pickled.

    Every method checks what it reads, and raises DataError or StorageError rather than stop early.
    """

    def __init__(
        self, parts: Sequence[RecordFile], manifest: Manifest | None, schema: Callable[[], Schema]
    ) -> None:
        self._parts, self._manifest, self._get_schema = tuple(parts), manifest, schema
        self._indexes: dict[int, np.ndarray] = {}

    def __repr__(self) -> str:
        # Grain compares this between runs, so it holds nothing that changes.
        return f"<shardwright.Split of {len(self._parts)} files, from {self._parts[0].location!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_indexes": {}, "_logins": Carrier()}

    @property
    def files(self) -> list[str]:
        return [part.location for part in self._parts]

    def __len__(self) -> int:
        return int(self._starts[-1])

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int]) -> list[Row]: ...
    def __getitem__(self, index: Any) -> Any:
        """A row as a dict of Python values, with None for missing. A slice or a list gives a list of them."""
        if isinstance(index, slice):
            return self._take(np.arange(*index.indices(len(self))))
        if np.ndim(index):
            return self._take(np.array([_as_index(item) for item in index], np.int64))
        return self._take(np.array([_as_index(index)]))[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Row]:
        """PyTorch's DataLoader fetches a whole batch with this."""
        return self[indices]

    def __iter__(self) -> Iterator[Row]:
        for batch in self.iter_batches():
            yield from batch.to_pylist()

    def sample(self, n: int, seed: int = 0) -> list[Row]:
        """`n` different rows, drawn at random."""
        if not 0 <= n <= len(self):
            raise ConfigError(f"can't draw {n:,} rows from {len(self):,}")
        return self._take(np.random.default_rng(seed).choice(len(self), n, replace=False))

    def iter_batches(
        self, batch_size: int | None = None, *, features: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Arrow batches in order. Without a `batch_size` they hold some megabytes each, which is fastest."""
        if batch_size is not None and batch_size < 1:
            raise ConfigError(f"batch_size: expected a whole number from 1, got {batch_size}")
        names = self._schema.choose(features)
        batches = tables.in_parallel(lambda block: self._schema.decode(block, names)[0], self._blocks())
        return tables.rebatch(batches, batch_size) if batch_size else batches

    def to_pandas(self, features: Sequence[str] | None = None) -> "pd.DataFrame":
        """Integer and boolean columns that have gaps get pandas' nullable types."""
        return tables.to_frame(self._table(features))

    def to_scipy(self, feature: str | None = None) -> "scipy.sparse.csr_matrix":
        """The matrix of a sparse build, or a row for each row of a table's sparse `feature`."""
        sparse, shape = self._schema.sparse, self._manifest and self._manifest.shape
        if shape and (feature is None or feature in sparse):
            return tables.to_matrix(
                *self._table([ROW_INDEX, *([feature] if feature else [COL_INDEX, VALUE])]).columns,
                shape=shape,
            )
        entry = sparse.get(feature) if feature else next(iter(sparse.values())) if len(sparse) == 1 else None
        if entry is None:
            choices = f"Name one of {quote_some(sparse)}" if sparse else "This dataset has none"
            raise ConfigError(f"to_scipy needs a sparse build or a sparse feature. {choices}")
        rows = pa.chunked_array([np.arange(len(self))])
        return tables.to_matrix(
            rows, *self._table([entry.indices, entry.values]).columns, shape=(len(self), entry.size)
        )

    def to_tf(
        self,
        batch_size: int = 256,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        epochs: int | None = 1,
        cache: str | os.PathLike[str] | None = "auto",
        features: Sequence[str] | None = None,
        label: str | None = None,
        weight: str | None = None,
        masks: bool = False,
        worker: tuple[int, int] = (0, 1),
        drop_remainder: bool = False,
    ) -> "tf.data.Dataset":
        """Parsed batches for training. `docs/reading.md` explains the options."""
        with needing_tensorflow("to_tf"):
            from shardwright.reading import to_tf
            from shardwright.reading.tf_parse import Parser
        parser = Parser(self._schema, features, label, weight, masks)
        shares = to_tf.share(self._parts, self._records, worker)
        rows = sum(self._first_row(part, stop) - self._first_row(part, start) for part, start, stop in shares)
        records = to_tf.serialized(shares, self._records, shuffle, seed, cache, repeated=epochs != 1)
        return to_tf.batches(records, parser, rows, self._rows_per_record, batch_size, drop_remainder, epochs)

    @functools.cached_property
    def _schema(self) -> Schema:
        return self._get_schema()

    @property
    def _rows_per_record(self) -> int:
        return self._manifest.rows_per_record if self._manifest else 1

    @functools.cached_property
    def _records(self) -> dict[str, int]:
        """Files from other writers have to be read to be counted."""

        def count(part: RecordFile) -> tuple[str, int]:
            return part.location, part.expected.records if part.expected else sum(
                len(b.frames) for b in part.blocks()
            )

        return dict(for_each(count, self._parts, self._parts[0].location, FILES_AT_ONCE))

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(self._first_row(part, self._records[part.location]) for part in self._parts)])

    def _first_row(self, part: RecordFile, record: int) -> int:
        short = part.expected.short_records or () if part.expected else ()
        return record * self._rows_per_record - sum(
            self._rows_per_record - rows for at, rows in short if at < record
        )

    def _blocks(self, block_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        return (block for part in self._parts for block in part.blocks(block_bytes))

    def _table(self, features: Sequence[str] | None) -> pa.Table:
        nothing = Block(Frames.parse(b"", 0), self._parts[0], 0)
        empty = self._schema.decode(nothing, self._schema.choose(features))[0]
        return pa.Table.from_batches([empty, *self.iter_batches(features=features)])

    def _take(self, indices: np.ndarray) -> list[Row]:
        if (outside := (indices < -len(self)) | (indices >= len(self))).any():
            raise IndexError(f"row {indices[outside][0]} is not among the {len(self):,} rows")
        wanted, order = np.unique(np.where(indices < 0, indices + len(self), indices), return_inverse=True)
        numbers = np.searchsorted(self._starts, wanted, "right") - 1
        found = [
            t for n in np.unique(numbers) for t in self._take_from(n, wanted[numbers == n] - self._starts[n])
        ]
        return list(pa.concat_batches(found).take(order).to_pylist()) if found else []

    def _take_from(self, number: int, rows: np.ndarray) -> Iterator[pa.RecordBatch]:
        part, size = self._parts[number], self._rows_per_record
        if part.index and number not in self._indexes:
            self._indexes[number] = access.load_index(part)
        # Counting each short record as full makes a row's record a plain division.
        slots = rows.copy()
        for at, count in part.expected.short_records or () if part.expected else ():
            slots[slots >= at * size + count] += size - count
        records, index = np.unique(slots // size, return_inverse=True)
        blocks = list(access.fetch(part, self._indexes.get(number), records))
        names = self._schema.choose(None)
        try:  # Decoding has a cost for each call, so scattered records are decoded together.
            table, counts = self._schema.decode(
                Block(Frames.join([b.frames for b in blocks]), part, 0), names
            )
        except DataError:
            for block in blocks:  # Again, to name the true offset.
                self._schema.decode(block, names)
            raise
        yield table if counts is None else table.take((np.cumsum(counts) - counts)[index] + slots % size)


def _as_index(value: Any) -> int:
    if isinstance(value, bool | np.bool_ | str):
        raise TypeError(f"rows are chosen by number, not by {value!r}")
    return operator.index(value)
