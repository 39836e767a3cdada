"""`manifest.json`: what a build holds. `docs/format.md` describes each field."""

from typing import Any, Literal

import pydantic

from shardwright.schemas.stored import Kind
from shardwright.schemas.types import Feature, ValueType

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
TRAIN = "train"


class _Model(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)


class Shard(_Model):
    """One TFRecord file. `bytes` and `crc32c` are those of the file as stored."""

    path: str
    rows: int
    records: int
    bytes: int
    crc32c: int
    index: str | None = None
    short_records: list[tuple[int, int]] | None = None  # Packed records that are not full, and their rows.


class Split(_Model):
    rows: int
    records: int
    shards: list[Shard]


class Rows(_Model):
    """`read` is the sum of all the others but `blank`, since blank lines are not rows."""

    read: int
    written: int
    filtered: int
    rejected: int
    merged: int | None = None
    dropped_zeros: int | None = None
    truncated: int | None = None
    blank: int


class Input(_Model):
    path: str
    bytes: int
    version: str | None = None  # Changes whenever the file is written.
    format: str
    settings: dict[str, Any]


class FeatureEntry(_Model):
    type: str
    column: str
    inferred: bool
    stored_as: Kind
    list_depth: int
    shape: list[int] | None = None
    unit: str | None = None
    scale: int | None = None
    timezone: Literal["UTC"] | None = None
    optional: bool
    companions: list[str]
    statistics: dict[str, int | float]

    @property
    def value_type(self) -> ValueType:
        shape, depth = tuple(self.shape) if self.shape else None, 1 if self.shape else self.list_depth
        return ValueType(self.type, depth, shape, self.unit, self.scale, zoned=bool(self.timezone))

    def feature(self, name: str) -> Feature:
        return Feature(name, self.column, self.value_type, required=not self.optional)


class SparseEntry(_Model):
    """Two features that together are one sparse vector."""

    indices: str
    values: str
    size: int


class Interactions(_Model):
    layout: str
    ids: str
    duplicates: str | None = None
    index_base: int | None = None
    entries: int
    merged: int
    dropped_zeros: int
    truncated: int
    reserved: int
    vocabularies: dict[str, str]


class Changes(_Model):
    """Against the build that was published when this one finished."""

    previous: str
    added: list[str]
    removed: list[str]
    retyped: dict[str, tuple[str, str]]
    rows: dict[str, tuple[int, int]]  # By split: before and now.


class Manifest(_Model):
    format_version: int = FORMAT_VERSION
    build: str
    created: str
    shardwright_version: str
    fingerprint: str
    depends_on: dict[str, str] = {}  # Digests of the module and the reused datasets, by config key.
    config: dict[str, Any]
    inputs: list[Input]
    compression: str
    rows_per_record: int
    features: dict[str, FeatureEntry]
    sparse: dict[str, SparseEntry] = {}
    shape: tuple[int, int] | None = None
    interactions: Interactions | None = None
    rows: Rows
    splits: dict[str, Split]
    notes: list[str]
    changes: Changes | None = None

    @property
    def holds_examples(self) -> bool:
        return not self.interactions or self.interactions.layout != "sparse_example"

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=2, exclude_none=True).encode() + b"\n"
