"""From what a job wrote to its manifest."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import shardwright
from shardwright.columns.sparse_features import SparseFeature
from shardwright.columns.tally import Tally
from shardwright.pipelines.folder import BuildFolder
from shardwright.pipelines.freshness import recorded_config
from shardwright.pipelines.plan import Plan
from shardwright.schemas import manifest, stored
from shardwright.schemas.types import UNKNOWN, Feature


class Contents(NamedTuple):
    plan: Plan
    input_tally: Tally
    features: Sequence[Feature]
    output_tally: Tally  # With the statistics of `features`.
    rows: int  # What the shards must hold.
    shards: Sequence[manifest.Shard]
    fields: Mapping[str, Any]  # The manifest's fields that depend on the kind of build.


def make_manifest(
    contents: Contents, folder: BuildFolder, fingerprint: str, notes: list[str]
) -> manifest.Manifest:
    config, packed = contents.plan.config, contents.plan.config.output.rows_per_record > 1
    shards = [
        shard.model_copy(
            update={
                "path": folder.relative(shard.path),
                "index": shard.index and folder.relative(shard.index),
            }
        )
        for shard in contents.shards
    ]
    split = manifest.Split(
        rows=sum(s.rows for s in shards), records=sum(s.records for s in shards), shards=shards
    )
    if split.rows != contents.rows:
        raise AssertionError(f"{contents.rows} rows were converted, but the shards hold {split.rows}")
    return manifest.Manifest(
        build=folder.id,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        shardwright_version=shardwright.__version__,
        fingerprint=fingerprint,
        config=recorded_config(config),
        inputs=list(_inputs(contents.plan, contents.input_tally)),
        compression=config.output.compression,
        rows_per_record=config.output.rows_per_record,
        features={f.name: feature_entry(f, contents.output_tally, packed) for f in contents.features},
        splits={manifest.TRAIN: split},
        notes=notes,
        **contents.fields,
    )


def row_counts(tally: Tally) -> manifest.Rows:
    return manifest.Rows(
        read=tally.read,
        written=tally.written,
        filtered=tally.filtered,
        rejected=tally.rejected,
        blank=tally.blank,
    )


def sparse_entries(features: Sequence[SparseFeature], tally: Tally) -> dict[str, manifest.SparseEntry]:
    return {
        feature.name: manifest.SparseEntry(
            indices=feature.indices,
            values=feature.values,
            size=feature.size or int(tally.statistics[feature.indices]["max_size"]),
        )
        for feature in features
    }


def feature_entry(feature: Feature, tally: Tally, packed: bool) -> manifest.FeatureEntry:
    type_, statistics = feature.type, tally.statistics.get(feature.name, {"missing": 0})
    return manifest.FeatureEntry(
        type="string" if type_.name == UNKNOWN else type_.name,
        column=feature.column,
        inferred=feature.inferred,
        stored_as=stored.kind_of(feature),
        list_depth=0 if type_.shape else type_.depth,
        shape=list(type_.shape) if type_.shape else None,
        unit=type_.unit,
        scale=type_.scale,
        timezone="UTC" if type_.zoned else None,
        optional=feature.optional,
        companions=stored.companions(feature, packed, gaps=bool(statistics.get("missing_items"))),
        statistics=dict(sorted(statistics.items())),
    )


def _inputs(plan: Plan, tally: Tally) -> Iterator[manifest.Input]:
    for table in plan.table.files:
        recoded = {"encoding": "windows-1252"} if table.file.location in tally.recoded_files else {}
        settings = {**table.settings, **recoded}
        yield manifest.Input(
            path=table.file.location,
            bytes=table.file.size,
            version=table.file.version,
            format=plan.table.format,
            settings=settings,
        )
