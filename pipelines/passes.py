"""Runs passes over the input: once, or again while the data disproves an inferred type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shardwright.columns.features import resolve
from shardwright.columns.refine import conclude, refine
from shardwright.columns.tally import Tally, in_order
from shardwright.pipelines.folder import BuildFolder
from shardwright.pipelines.plan import Plan
from shardwright.pipelines.report import Reporter
from shardwright.pipelines.runners import run_graph
from shardwright.schemas.errors import DataError
from shardwright.transforms.sources.table import no_rows

Graph = Callable[[Any, Plan, BuildFolder], None]


@dataclass(frozen=True)
class Job:
    folder: BuildFolder
    beam_args: Sequence[str]
    workers: int | None
    reporter: Reporter
    notes: list[str] = field(default_factory=list)

    def tell(self, notes: Sequence[str]) -> None:
        self.notes.extend(notes)
        for note in notes:
            self.reporter.note(note)

    def run(self, graph: Graph, plan: Plan, purpose: str) -> Any:
        """One pass. Gives what the graph saved."""
        self.folder.start_pass()
        self.reporter.start_pass(plan.source_bytes, purpose)
        run_graph(
            lambda pipeline: graph(pipeline, plan, self.folder),
            plan.config.runner,
            self.beam_args,
            self.workers,
            lambda monitor: self.reporter.progress(monitor.source_bytes, monitor.rows),
        )
        return self.folder.load_result()

    def run_until_types_hold(self, graph: Graph, plan: Plan, purpose: str = "") -> tuple[Plan, Tally, Any]:
        while True:
            tally, result = self.run(graph, plan, purpose)
            learned = refine(plan.conversion, tally) if tally.disproves_types else conclude(plan.conversion)
            if learned is None:
                _check_counts(plan, tally)
                return plan, tally, result
            plan, purpose = plan.with_columns(learned[0]), "again, with the new types"
            self.tell(learned[1])


def _check_counts(plan: Plan, tally: Tally) -> None:
    if tally.rejected > plan.config.errors.allowance(tally.read) or (tally.rejected and not tally.written):
        raise DataError(
            f"too many bad rows for the `errors` section: {tally.rejected:,} of {tally.read:,}. "
            f"The first: {in_order(tally.causes)[0][1].detail}"
        )
    if not plan.conversion.columns.complete and tally.read:  # All keys are known now, so a misspelling shows.
        resolve(plan.specs, replace(plan.conversion.columns, complete=True))
    if tally.filtered and not tally.written:
        raise DataError(
            f"none of the {tally.filtered:,} rows passes source.where, so there is nothing to write"
        )
    if not tally.written or not plan.conversion.features:
        raise no_rows(plan.config.source)
