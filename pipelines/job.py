"""Plans a build and runs it: once, or again if the data disproves an inferred type."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shardwright.columns.features import resolve
from shardwright.columns.refine import conclude, refine
from shardwright.columns.tally import Tally, in_order
from shardwright.pipelines import findings
from shardwright.pipelines.folder import BuildFolder
from shardwright.pipelines.plan import Plan, make_plan
from shardwright.pipelines.report import Reporter
from shardwright.pipelines.runners import run_graph
from shardwright.schemas.config import Config
from shardwright.schemas.errors import DataError
from shardwright.schemas.manifest import Manifest
from shardwright.storage.listing import InputFile
from shardwright.transforms.sources.table import no_rows


def run_job(
    config: Config,
    inputs: list[InputFile],
    folder: BuildFolder,
    fingerprint: str,
    flags: Sequence[str],
    workers: int | None,
    reporter: Reporter,
) -> Manifest:
    """Fills `folder` with shards, and gives the manifest that would publish them."""
    notes: list[str] = []

    def tell(new: Sequence[str]) -> None:
        notes.extend(new)
        for note in new:
            reporter.note(note)

    plan = make_plan(config, inputs)
    tell([*plan.table.notes, *findings.sample_notes(plan)])
    while True:
        folder.start_pass()
        reporter.start_pass(plan.source_bytes)
        add_steps = functools.partial(_add_steps, plan, folder)
        run_graph(
            add_steps,
            config.runner,
            flags,
            workers,
            lambda seen: reporter.progress(seen.source_bytes, seen.rows),
        )
        tally, shards = folder.load_result()
        learned = refine(plan.conversion, tally) if tally.disproves_types else conclude(plan.conversion)
        if learned is None:
            break
        plan = plan.with_columns(learned[0])
        tell(learned[1])
    _check_counts(plan, tally)
    tell(findings.tally_notes(plan.conversion.features, tally))
    return findings.make_manifest(plan, folder, fingerprint, tally, shards, notes)


def _add_steps(plan: Plan, folder: BuildFolder, pipeline: Any) -> None:
    from shardwright.pipelines import (
        tabular,
    )  # Loads Beam, which a config that fails planning needn't wait for.

    tabular.add_steps(pipeline, plan, folder)


def _check_counts(plan: Plan, tally: Tally) -> None:
    if tally.rejected > plan.config.errors.allowance(tally.read) or (tally.rejected and not tally.written):
        raise DataError(
            f"too many bad rows for the `errors` section: {tally.rejected:,} of {tally.read:,}. "
            f"The first: {in_order(tally.causes)[0][1].detail}"
        )
    if not plan.conversion.columns.complete and tally.read:  # Every key is known now, so a misspelling shows.
        resolve(plan.config.features, replace(plan.conversion.columns, complete=True))
    if tally.filtered and not tally.written:
        raise DataError(
            f"none of the {tally.filtered:,} rows passes source.where, so there is nothing to write"
        )
    if not tally.written or not plan.conversion.features:
        raise no_rows(plan.config.source)
