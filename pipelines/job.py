"""Plans a build and fills its folder."""

from shardwright.pipelines import findings
from shardwright.pipelines.contents import Contents, make_manifest, row_counts, sparse_entries
from shardwright.pipelines.inputs import Inputs
from shardwright.pipelines.passes import Job
from shardwright.pipelines.plan import Plan, make_plan
from shardwright.schemas.config import Config
from shardwright.schemas.manifest import Manifest


def run_job(job: Job, config: Config, inputs: Inputs, digest: str) -> Manifest:
    """Gives the manifest that would publish what was written."""
    plan = make_plan(config, inputs.files)
    job.tell([*plan.table.notes, *findings.sample_notes(plan)])
    if plan.interactions:
        from shardwright.pipelines.interactions import build_interactions

        contents = build_interactions(job, plan, inputs.files, inputs.vocabularies)
    else:
        contents = _build_table(job, plan)
    job.tell(findings.tally_notes(contents.plan.conversion.stored, contents.input_tally))
    return make_manifest(contents, job.folder, digest, job.notes)


def _build_table(job: Job, plan: Plan) -> Contents:
    from shardwright.pipelines import (
        graphs,  # Loads Beam, which a config that fails planning needn't wait for.
    )

    plan, tally, shards = job.run_until_types_hold(graphs.write_table, plan)
    stored, sparse = plan.conversion.stored, sparse_entries(plan.conversion.sparse, tally)
    return Contents(
        plan, tally, stored, tally, tally.written, shards, {"rows": row_counts(tally), "sparse": sparse}
    )
