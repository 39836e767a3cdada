"""The matrix that interactions are placed in: its shape, its vocabularies and its buckets of rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from shardwright.columns import vocabulary
from shardwright.columns.arrays import numbers_of
from shardwright.columns.batch import Position
from shardwright.columns.lookup import ABSENT, Lookup
from shardwright.columns.vocabulary import RESERVED, UNSEEN, Counts
from shardwright.schemas.config import Interactions
from shardwright.sparse.census import SAMPLE_STEP, Census
from shardwright.sparse.roles import COL, ROW

# A bucket is sorted in memory. Smaller ones would make more and smaller blocks to shuffle.
BUCKET_ENTRIES = 1_000_000


@dataclass(frozen=True)
class Space:
    """It goes to every worker, so it names the files of its vocabularies and doesn't hold them."""

    shape: tuple[int, int]
    edges: tuple[int, ...] = ()  # The first row of each bucket but the first.
    lookups: Mapping[str, str] = field(default_factory=dict)
    reserved: int = 0
    # For LIBSVM, where a line is a row:
    index_base: int | None = None
    first_rows: Mapping[Position | None, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Vocabularies:
    stored: dict[str, Counts]
    # Rows that a frozen vocabulary lacks share the index UNSEEN, but each keeps a record of its own. So
    # until the records are laid out, they have indices past the vocabulary's end.
    searched: dict[str, Counts]
    reserved: int


def fit_vocabularies(census: Census, options: Interactions, known: Mapping[str, Counts]) -> Vocabularies:
    reserved = known[ROW].tokens.null_count if known else RESERVED * bool(options.reserve)
    frozen = options.freeze and bool(known)
    (seen_rows,), (seen_cols,) = census.compact().counts.values()
    rows, other_rows = vocabulary.fit(
        seen_rows, known.get(ROW), reserved, options.min_row_count, 0 if frozen else None
    )
    cols, other_cols = vocabulary.fit(
        seen_cols, known.get(COL), reserved, options.min_col_count, 0 if frozen else options.max_cols
    )
    searched_rows = rows
    if reserved:
        unseen_rows = other_rows.take(np.flatnonzero(other_rows.counts >= options.min_row_count))
        searched_rows = vocabulary.concatenate([rows, unseen_rows])
        rows.counts[UNSEEN], cols.counts[UNSEEN] = unseen_rows.counts.sum(), other_cols.counts.sum()
    return Vocabularies({ROW: rows, COL: cols}, {ROW: searched_rows, COL: cols}, reserved)


def edges_from_counts(counts: np.ndarray) -> tuple[int, ...]:
    before = np.cumsum(counts) - counts
    return tuple((np.flatnonzero(np.diff(before // BUCKET_ENTRIES)) + 1).tolist())


def edges_from_sample(census: Census) -> tuple[int, ...]:
    step = max(BUCKET_ENTRIES // SAMPLE_STEP, 1)
    return tuple(np.unique(np.sort(np.concatenate(census.sampled_rows))[step::step]).tolist())


def first_rows(census: Census) -> dict[Position | None, int]:
    positions = sorted(census.batch_rows, key=lambda position: position or ())
    starts = np.cumsum([0, *(census.batch_rows[position] for position in positions)])
    return dict(zip(positions, starts.tolist(), strict=False))


def to_indices(table: pa.RecordBatch, space: Space, lookups: Mapping[str, Lookup]) -> pa.RecordBatch:
    """`table` with indices for its ids, less the entries that have no place in the matrix."""
    rows, cols = (
        lookups[axis].find(table[axis]) if lookups else numbers_of(table[axis]) for axis in (ROW, COL)
    )
    if space.reserved:
        cols[cols == ABSENT] = UNSEEN
    narrow = max(*space.shape, len(lookups[ROW].tokens) if lookups else 0) < 2**31
    for axis, indices in ((ROW, rows), (COL, cols)):
        indices = indices.astype(np.int32) if narrow else indices
        table = table.set_column(table.schema.get_field_index(axis), axis, pa.array(indices))
    keep = (rows != ABSENT) & (cols != ABSENT)
    return table if keep.all() else table.filter(keep)
