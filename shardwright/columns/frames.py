"""Tables in memory as batches."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from shardwright.columns.batch import Batch, Origin
from shardwright.columns.nested import flatten
from shardwright.schemas.errors import DataError, printable, quote


def to_batches(frame: Any) -> Iterator[Batch]:
    """From an Arrow table or record batch, or a pandas DataFrame, whose index counts only if it is named."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        try:
            frame = pa.Table.from_pandas(frame, preserve_index=all(frame.index.names))
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise DataError(
                f"can't read the DataFrame: {printable('; '.join(map(str, error.args)))}"
            ) from None
    if not isinstance(frame, pa.Table | pa.RecordBatch):
        raise DataError(
            f"expected an Arrow table or a pandas DataFrame, got {type(frame).__name__} {quote(frame)}. "
            "Gather single rows first, with beam.BatchElements() and pyarrow.Table.from_pylist"
        )
    first = 1
    for table in frame.to_batches() if isinstance(frame, pa.Table) else [frame]:
        yield Batch(flatten(table), Origin.counting("", first, len(table)))
        first += len(table)
