"""Tries a config on a sample, writing nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardwright.columns.tally import Tally
from shardwright.pipelines import findings
from shardwright.pipelines.plan import Plan, make_plan
from shardwright.schemas.config import Config
from shardwright.schemas.errors import DataError, quote
from shardwright.schemas.manifest import FeatureEntry
from shardwright.schemas.types import EITHER
from shardwright.storage.listing import list_inputs
from shardwright.transforms.sources.table import no_rows


@dataclass(frozen=True)
class Trial:
    plan: Plan
    tally: Tally
    notes: Sequence[str]

    @property
    def features(self) -> dict[str, FeatureEntry]:
        packed = self.plan.config.output.rows_per_record > 1
        return {f.name: findings.feature_entry(f, self.tally, packed) for f in self.plan.conversion.features}


def try_sample(config: Config) -> Trial:
    plan = make_plan(config, list_inputs(config.source.path, excluding=config.output.path))
    tally, bad = Tally(), [row for converted in plan.sample for row in converted.bad]
    for converted in plan.sample:
        tally.add(converted.tally)
    if len(bad) > config.errors.allowance(sum(file.most_rows for file in plan.table.files)):
        raise DataError(str(bad[0]))
    if not tally.read:
        raise no_rows(config.source)
    undecided = [
        f"column {quote(feature.column)}: the sample does not show whether the day or the month comes first"
        for feature in plan.conversion.features
        if feature.type.order == EITHER
    ]
    notes = findings.sample_notes(plan) + findings.tally_notes(plan.conversion.features, tally)
    return Trial(plan, tally, [*plan.table.notes, *notes, *undecided])
