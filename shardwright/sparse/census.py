"""What the first pass of a sparse build learns: the ids and their counts, or a sample of the indices."""

from dataclasses import dataclass, field

import numpy as np

from shardwright.columns.arrays import numbers_of
from shardwright.columns.batch import Position
from shardwright.columns.convert import TypedBatch
from shardwright.columns.vocabulary import Counts, count_tokens, merge_counts
from shardwright.sparse.roles import COL, ROW

SAMPLE_STEP = 997  # One row index in this many is enough to cut even buckets.
_MERGE_AT = 1_000_000


@dataclass
class Census:
    counts: dict[str, list[Counts]] = field(default_factory=lambda: {ROW: [], COL: []})
    sampled_rows: list[np.ndarray] = field(default_factory=list)
    batch_rows: dict[Position | None, int] = field(default_factory=dict)

    @classmethod
    def of(cls, batch: TypedBatch, counts_ids: bool) -> "Census":
        census = cls(batch_rows={batch.position: len(batch.table)})
        if counts_ids:
            census.counts = {axis: [count_tokens(batch.table[axis])] for axis in (ROW, COL)}
        elif ROW in batch.table.schema.names:
            census.sampled_rows = [numbers_of(batch.table[ROW])[::SAMPLE_STEP].copy()]
        return census

    def add(self, other: "Census") -> "Census":
        self.sampled_rows += other.sampled_rows
        self.batch_rows |= other.batch_rows
        for axis, parts in self.counts.items():
            parts += other.counts[axis]
            # Merging only once the parts outgrow what was merged before keeps the total cost linear.
            if parts and sum(map(len, parts[1:])) > max(len(parts[0]), _MERGE_AT):
                self.counts[axis] = [merge_counts(parts)]
        return self

    def compact(self) -> "Census":
        self.counts = {
            axis: [merge_counts(parts)] if parts[1:] else parts for axis, parts in self.counts.items()
        }
        return self
