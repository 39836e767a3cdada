"""Tables in memory as Arrow tables and as batches."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.columns.arrays import nullify
from shardwright.columns.batch import Batch, Origin
from shardwright.columns.nested import flatten
from shardwright.schemas.errors import DataError, printable, quote

_NOT_CONVERTIBLE = (pa.ArrowException, ValueError, TypeError, OverflowError)


def to_table(frame: Any) -> pa.Table | None:
    """From an Arrow table or record batch, or a pandas DataFrame, whose index counts only if it is named."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(frame, pandas.DataFrame)):
        return pa.table(frame) if isinstance(frame, pa.Table | pa.RecordBatch) else None
    named = [
        level
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns = [(frame.index.names[level], frame.index.get_level_values(level).to_series()) for level in named]
    arrays: dict[str, Any] = {}
    for label, series in [*columns, *frame.items()]:
        name = ".".join(map(str, label)) if isinstance(label, tuple) else str(label)
        if name in arrays:
            raise DataError(f"two columns are both named {quote(name)}. Rename one")
        arrays[name] = _to_array(name, series)
    return pa.table(arrays)


def to_batches(frame: Any) -> Iterator[Batch]:
    table = to_table(frame)
    if table is None:
        raise DataError(
            f"expected an Arrow table or a pandas DataFrame, got {type(frame).__name__} {quote(frame)}. "
            "Gather single rows first, with beam.BatchElements() and pyarrow.Table.from_pylist"
        )
    first = 1
    for batch in table.to_batches():
        yield Batch(flatten(batch), Origin.counting("", first, len(batch)))
        first += len(batch)


def _to_array(name: str, series: Any) -> Any:
    if series.dtype == object and (tensor := _as_tensor(series)) is not None:
        return tensor
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    try:
        array = pa.array(series, from_pandas=True)
    except _NOT_CONVERTIBLE as error:
        raise _refusal(name, series, error) from None
    # Arrow takes a number among times for a time.
    if series.dtype == object and pa.types.is_temporal(array.type) and int in set(map(type, series)):
        raise _refusal(name, series, None)
    return array


def _as_tensor(series: Any) -> pa.Array | None:
    """Cells that all are NumPy arrays of numbers, of one shape, keep that shape."""
    present = series.notna().to_numpy()
    cells = series.to_numpy()[present]
    if not len(cells) or set(map(type, cells)) != {np.ndarray}:
        return None
    try:
        stacked = np.stack(cells)
    except ValueError:
        return None
    if stacked.dtype.kind not in "biuf" or not stacked.size or stacked.ndim < 2:
        return None
    values = pa.array(stacked[np.maximum(np.cumsum(present) - 1, 0)].ravel())
    for size in stacked.shape[:0:-1]:
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return nullify(values, ~present)


def _refusal(name: str, series: Any, error: Exception | None) -> DataError:
    """Finds the first cell that can't go with those before it, by halving."""
    if series.dtype != object:
        return DataError(f"column {quote(name)}: {series.dtype} can't be stored. Convert it, or leave it out")
    if error is None:
        low = next(row for row, cell in enumerate(series) if isinstance(cell, int))
    else:
        low, high = 0, len(series)
        while high - low > 1:
            middle = (low + high) // 2
            try:
                pa.array(series.iloc[:middle], from_pandas=True)
                low = middle
            except _NOT_CONVERTIBLE:
                high = middle
    cell, before = series.iloc[low], series.iloc[:low].dropna()
    among = f" among {type(before.iloc[0]).__name__} values" if len(before) else ""
    return DataError(
        f"row {low + 1} (index {printable(str(series.index[low]))}): column {quote(name)}: can't store the "
        f"{type(cell).__name__} {quote(cell)}{among}. Give the column one type, for instance with astype(str)"
    )
