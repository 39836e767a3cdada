"""What a build has to tell its user: notes on the data, and the manifest."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

import shardwright
from shardwright.columns import number_kernel as spelled
from shardwright.columns.arrays import to_mask
from shardwright.columns.batch import Spelling
from shardwright.columns.infer import infer_type
from shardwright.columns.tally import Tally, in_order
from shardwright.pipelines.folder import BuildFolder
from shardwright.pipelines.freshness import recorded_config
from shardwright.pipelines.plan import Plan
from shardwright.schemas import manifest, stored
from shardwright.schemas.errors import quote, quote_some
from shardwright.schemas.types import UNKNOWN, Feature

_PLACEHOLDERS = pa.array(["?", "NA", "N/A", "null", "NULL", "None", "\\N", "-"])
_MOST_NOTES = 10  # Of one kind. A table may have thousands of columns.


def sample_notes(plan: Plan) -> list[str]:
    """Hints for string columns that look as if they were meant to be something else."""
    holders: dict[str, dict[str, None]] = {}
    notes: dict[str, str] = {}
    for converted, source in zip(plan.sample, plan.table.sample, strict=True):
        for feature in converted.batch.features if converted.batch else ():
            if not (
                feature.type.name == "string" and feature.type.depth == 0 and feature.column in source.untyped
            ):
                continue
            assert converted.batch is not None
            text = converted.batch.table[feature.name].drop_null()
            listed = to_mask(pc.is_in(text, _PLACEHOLDERS))
            for token in text.filter(listed).unique().to_pylist():
                holders.setdefault(token, {})[feature.column] = None
            if feature.inferred and (hint := _number_hint(text.filter(~listed), source.spelling)):
                notes[feature.column] = f"column {quote(feature.column)} is kept as a string: {hint}"
    return _some(list(notes.values())) + [
        f"{quote(token)} is kept as text in {quote_some(columns, 4)}. If it means missing, list it in source.null_values"
        for token, columns in holders.items()
    ]


def _number_hint(text: pa.Array, spelling: Spelling) -> str | None:
    if not len(text):
        return None
    scan = spelled.scan_numbers(text, spelling.decimal)
    numbers = scan.having(spelled.NUMBER)
    if infer_type(text, True, spelling).name == "string" and not scan.seen & spelled.ZERO_LED:
        for mark in ".,":
            if mark != spelling.decimal and infer_type(text, True, Spelling(mark)).name in (
                "int64",
                "float32",
            ):
                example = text.filter(~numbers | scan.having(spelled.GROUPED))[0].as_py()
                return f'if {quote(example)} is a number, set source.decimal to its decimal mark, "." or ","'
    if 0.9 * len(text) <= numbers.sum() < len(text) and not scan.seen & spelled.ZERO_LED:
        return f"it holds numbers, but also {quote(text.filter(~numbers)[0].as_py())}"
    return None


def tally_notes(features: Sequence[Feature], tally: Tally) -> list[str]:
    changes = [
        f"column {quote(column)}: {reason} in {cases.count:,} {'row' if cases.count == 1 else 'rows'}, "
        f"first at {cases.place} ({cases.detail}). {advice}"
        for (column, reason, advice), cases in in_order(tally.changes)
    ]
    causes = [
        f"{cases.count:,} {'row' if cases.count == 1 else 'rows'} rejected, the first being {cases.detail}"
        for _, cases in in_order(tally.causes)
    ]
    empty = [feature.name for feature in features if _is_empty(feature, tally)]
    return _some(changes) + _some(causes) + ([f"no row has a value for {quote_some(empty)}"] if empty else [])


def _is_empty(feature: Feature, tally: Tally) -> bool:
    found = tally.statistics.get(feature.name, {})
    return 0 < tally.written == found.get("missing", 0) + found.get("defaulted", 0)


def _some(notes: list[str]) -> list[str]:
    return (
        notes
        if len(notes) <= _MOST_NOTES
        else [*notes[:_MOST_NOTES], f"and {len(notes) - _MOST_NOTES:,} more such"]
    )


def make_manifest(
    plan: Plan,
    folder: BuildFolder,
    fingerprint: str,
    tally: Tally,
    shards: Sequence[manifest.Shard],
    notes: list[str],
) -> manifest.Manifest:
    output = plan.config.output
    relative = [
        shard.model_copy(update={"path": shard.path.removeprefix(output.path + "/")}) for shard in shards
    ]
    split = manifest.Split(
        rows=sum(s.rows for s in shards), records=sum(s.records for s in shards), shards=relative
    )
    if split.rows != tally.written:
        raise AssertionError(f"{tally.written} rows were converted, but the shards hold {split.rows}")
    return manifest.Manifest(
        build=folder.id,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        shardwright_version=shardwright.__version__,
        fingerprint=fingerprint,
        config=recorded_config(plan.config),
        inputs=list(_inputs(plan, tally)),
        compression=output.compression,
        rows_per_record=output.rows_per_record,
        features={
            f.name: feature_entry(f, tally, output.rows_per_record > 1) for f in plan.conversion.features
        },
        rows=manifest.Rows(
            read=tally.read,
            written=tally.written,
            filtered=tally.filtered,
            rejected=tally.rejected,
            blank=tally.blank,
        ),
        splits={manifest.TRAIN: split},
        notes=notes,
    )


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
        optional=feature.optional,
        companions=stored.companions(feature, packed, gaps=bool(statistics.get("missing_items"))),
        statistics=dict(sorted(statistics.items())),
    )


def _inputs(plan: Plan, tally: Tally) -> Iterator[manifest.Input]:
    for table in plan.table.files:
        recoded = {"encoding": "windows-1252"} if table.file.location in tally.recoded_files else {}
        settings = {**table.settings, **recoded}
        yield manifest.Input(
            path=table.file.location, bytes=table.file.size, format=plan.table.format, settings=settings
        )
