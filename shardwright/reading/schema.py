"""What the records of a dataset hold, and decoding blocks of them into tables."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.reading.restore import restore
from shardwright.reading.stream import Block
from shardwright.records import decode
from shardwright.records.decode import FEATURE_LISTS, FEATURES, BadRecordError, Keys
from shardwright.schemas.errors import ConfigError, DataError, quote, suggest
from shardwright.schemas.manifest import FeatureEntry, Manifest, SparseEntry
from shardwright.schemas.stored import Kind

_FOREIGN_TYPES = {"int64_list": "int64", "float_list": "float32", "bytes_list": "bytes"}
_SCAN_ALL = "The sample of these files did not show that. Open them with scan_all=True"


@dataclass(frozen=True)
class Schema:
    features: Mapping[str, FeatureEntry]
    sparse: Mapping[str, SparseEntry] = field(default_factory=dict)
    packed: bool = False
    holds_examples: bool = True  # If not, SparseExamples.
    sequences: frozenset[str] = frozenset()  # The feature lists of SequenceExamples.
    sampled: bool = False  # It was inferred, and not from every record.

    @classmethod
    def of(cls, manifest: Manifest) -> "Schema":
        return cls(manifest.features, manifest.sparse, manifest.rows_per_record > 1, manifest.holds_examples)

    def choose(self, names: Sequence[str] | None) -> list[str]:
        """The features that `names` stand for. A sparse vector's name stands for its two."""
        chosen: list[str] = []
        for name in self.features if names is None else [names] if isinstance(names, str) else names:
            if name not in self.features and name not in self.sparse:
                raise ConfigError(
                    f"there is no feature {quote(name)}. {suggest(name, [*self.features, *self.sparse])}"
                )
            chosen += (
                [name] if name in self.features else [self.sparse[name].indices, self.sparse[name].values]
            )
        return list(dict.fromkeys(chosen))

    def decode(self, block: Block, names: Sequence[str]) -> tuple[pa.RecordBatch, np.ndarray | None]:
        """The rows of a block and, if they are packed, the rows in each record."""
        with _naming_the_record(block, f". {_SCAN_ALL}" * self.sampled):
            if not self.holds_examples:
                fields = decode.decode_sparse_examples(block.frames)
                return pa.record_batch(list(fields), names=list(self.features)).select(names), None
            ranges: dict[str, np.ndarray] = {}
            for keys in self._keys:
                found, others = keys.locate(block.frames)
                ranges |= found
                for key, record in others.items():
                    raise BadRecordError(record, f"has the unexpected key {quote(key)}")
            columns, rows = {}, None
            for name in names:
                entry, map_tag = self.features[name], FEATURE_LISTS if name in self.sequences else FEATURES
                kinds: dict[str, Kind] = {
                    name: entry.stored_as,
                    **dict.fromkeys(entry.companions, "int64_list"),
                }
                stored = {
                    k: decode.decode_lists(block.frames, k, ranges[k], kind, map_tag)
                    for k, kind in kinds.items()
                }
                columns[name], counts = (
                    (stored[name], None)
                    if name in self.sequences
                    else restore(name, entry, stored, self.packed)
                )
                if rows is not None and (rows != counts).any():
                    raise BadRecordError(
                        int(np.argmax(rows != counts)), f"has another count of rows in {quote(name)}"
                    )
                rows = counts
            return pa.record_batch(columns) if columns else _rows_without_columns(len(block.frames)), rows

    @functools.cached_property
    def _keys(self) -> list[Keys]:
        plain = [
            k
            for name, entry in self.features.items()
            if name not in self.sequences
            for k in (name, *entry.companions)
        ]
        return [
            Keys(plain),
            *([Keys(list(self.sequences), FEATURE_LISTS)] if self.sequences or self.sampled else []),
        ]


def infer_schema(blocks: Iterable[Block], sampled: bool) -> Schema:
    """For files from other writers. A key that never has more or fewer than one value is a scalar."""
    keys = [Keys([]), Keys([], FEATURE_LISTS)]
    kinds: dict[str, Kind | None] = {}
    lists: set[str] = set()
    for block in blocks:
        with _naming_the_record(block):
            keys = [each.with_all_of(block.frames) for each in keys]
            for each in keys:
                for name, ranges in each.locate(block.frames)[0].items():
                    kind = kinds[name] = kinds.get(name) or decode.kind_of(block.frames, ranges, each.map_tag)
                    found = decode.decode_lists(
                        block.frames, name, ranges, kind or "bytes_list", each.map_tag
                    )
                    if pc.any(pc.not_equal(pc.list_value_length(found), 1)).as_py():
                        lists.add(name)
        if shared := set(keys[0].names).intersection(keys[1].names):
            raise DataError(
                f"{block.file.name}: {quote(min(shared))} names both a context feature and a feature list"
            )
    sequences = frozenset(keys[1].names)
    features = {
        name: FeatureEntry(
            type=_FOREIGN_TYPES[kinds[name] or "bytes_list"],
            column=name,
            inferred=True,
            stored_as=kinds[name] or "bytes_list",
            list_depth=2 if name in sequences else int(name in lists),
            optional=True,
            companions=[],
            statistics={},
        )
        for name in (*keys[0].names, *keys[1].names)
    }
    return Schema(features, sequences=sequences, sampled=sampled)


def _rows_without_columns(count: int) -> pa.RecordBatch:
    return pa.record_batch({"": pa.nulls(count)}).select([])


@contextlib.contextmanager
def _naming_the_record(block: Block, advice: str = "") -> Iterator[None]:
    try:
        yield
    except BadRecordError as error:
        raise block.damaged(error.args[0], error.args[1] + advice) from None
