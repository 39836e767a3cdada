"""A sparse build: one pass learns the matrix's shape and vocabularies, and a second one writes it."""

import functools
from dataclasses import replace

import pyarrow as pa

from shardwright.columns import vocabulary
from shardwright.columns.tally import Tally
from shardwright.pipelines import graphs
from shardwright.pipelines.contents import Contents, row_counts
from shardwright.pipelines.passes import Job
from shardwright.pipelines.plan import Plan, make_plan
from shardwright.records.sparse_examples import MAX_INDEX
from shardwright.schemas import manifest
from shardwright.schemas.config import Interactions
from shardwright.schemas.errors import ConfigError, DataError
from shardwright.schemas.stored import VALUE, check_no_clash
from shardwright.sparse import space as spaces
from shardwright.sparse.census import Census
from shardwright.sparse.layouts import make_layout
from shardwright.sparse.roles import COL, ROW, check_types
from shardwright.sparse.space import Space
from shardwright.storage import files
from shardwright.storage.listing import InputFile

_AXES = {"row": ROW, "col": COL}


def build_interactions(
    job: Job, plan: Plan, inputs: list[InputFile], reused: tuple[str, manifest.Manifest] | None
) -> Contents:
    options, by_line = plan.interactions, plan.table.format == "libsvm"
    assert options is not None
    known = _known_vocabularies(options, reused)
    plan, tally, census = job.run_until_types_hold(graphs.count_interactions, plan, "to count the ids")
    check_types(plan.conversion.stored, options, plan.table.format)
    saved, row_tokens = dict[str, str](), None
    if by_line:
        plan, space = _line_space(job, plan, inputs, tally, census)
    elif options.ids == "index":
        shape = options.shape or (_size(tally, ROW), _size(tally, COL))
        space = Space(shape, spaces.edges_from_sample(census))
    else:
        space, saved, row_tokens = _vocabulary_space(job, options, census, known)
    if options.layout == "sparse_example" and max(space.shape) > MAX_INDEX + 1 and options.ids != "index":
        raise DataError(
            f"the shape {space.shape} has indices past a SparseExample's int32. Use `layout: entries`"
        )
    if by_line and options.layout == "sparse_example":
        job.tell(
            [
                "a SparseExample has no field for the labels, so they are left out. `layout: entries` keeps them"
            ]
        )
    layout = make_layout(options, space, plan.conversion.stored, row_tokens)
    check_no_clash(layout.features, plan.config.output.rows_per_record > 1)

    tally, entries, shards = job.run(
        functools.partial(graphs.write_interactions, layout=layout), plan, "to write it"
    )
    written = sum(shard.rows for shard in shards)
    if not written:
        raise DataError(
            "no entry is left to write. Check the minimum counts, the vocabularies and drop_zeros"
        )
    losses = {
        "merged": entries.merged,
        "dropped_zeros": entries.dropped_zeros,
        "truncated": entries.truncated,
    }
    rows = row_counts(tally)
    if not by_line:
        if tally.written != entries.written + entries.filtered + sum(losses.values()):
            raise AssertionError(
                f"{tally.written} lines were converted, but the entries don't add up to them"
            )
        rows = rows.model_copy(
            update={"written": entries.written, "filtered": tally.filtered + entries.filtered, **losses}
        )
    described = manifest.Interactions(
        **options.model_dump(include={"layout", "ids", "duplicates"}),
        **losses,
        index_base=space.index_base,
        entries=entries.written,
        reserved=space.reserved,
        vocabularies=saved,
    )
    pair = manifest.SparseEntry(indices=COL, values=VALUE, size=space.shape[1])
    sparse = {"interactions": pair} if options.layout == "rows" else {}
    fields = {"rows": rows, "shape": space.shape, "interactions": described, "sparse": sparse}
    expected = (tally.written if by_line else written) if layout.by_row else entries.written
    return Contents(plan, tally, layout.features, entries, expected, shards, fields)


def _size(tally: Tally, axis: str) -> int:
    return int(tally.statistics[axis].get("max", -1)) + 1


def _line_space(
    job: Job, plan: Plan, inputs: list[InputFile], tally: Tally, census: Census
) -> tuple[Plan, Space]:
    """LIBSVM counts its columns from 1, unless a 0 appears anywhere in the input."""
    source, declared = plan.config.source, plan.interactions and plan.interactions.shape
    base = (
        min(int(tally.statistics[COL].get("min", 1)), 1) if source.index_base is None else source.index_base
    )
    if declared and _size(tally, COL) - base > declared[1]:  # Only with the base known are those rows bad.
        config = plan.config.model_copy(update={"source": source.model_copy(update={"index_base": base})})
        strict, tally, census = job.run_until_types_hold(
            graphs.count_interactions, make_plan(config, inputs), "again"
        )
        plan = replace(strict, config=plan.config)
    if declared and tally.written > declared[0]:
        raise DataError(
            f"the input has {tally.written:,} rows, and interactions.shape allows {declared[0]:,}"
        )
    shape = declared or (tally.written, max(_size(tally, COL) - base, 0))
    return plan, Space(shape, index_base=base, first_rows=spaces.first_rows(census))


def _known_vocabularies(
    options: Interactions, reused: tuple[str, manifest.Manifest] | None
) -> dict[str, vocabulary.Counts]:
    if reused is None or reused[1].interactions is None:
        return {}
    dataset, theirs = reused[0], reused[1].interactions
    if options.reserve is not None and options.reserve != bool(theirs.reserved):
        raise ConfigError(
            f"interactions.reserve: {files.shown(dataset)} was built {'with' if theirs.reserved else 'without'} "
            "reserved indices, and its ids must keep theirs. Remove the key"
        )
    return {
        axis: vocabulary.load(files.join(dataset, theirs.vocabularies[name])) for name, axis in _AXES.items()
    }


def _vocabulary_space(
    job: Job, options: Interactions, census: Census, known: dict[str, vocabulary.Counts]
) -> tuple[Space, dict[str, str], pa.DataType]:
    """Also gives the saved vocabularies' paths, and the type of the row ids."""
    fitted = spaces.fit_vocabularies(census, options, known)
    folder, saved, lookups = files.join(job.folder.location, "vocab"), {}, {}
    files.make_folder(folder)
    for name, axis in _AXES.items():
        lookups[axis] = location = files.join(folder, f"{name}.parquet")
        vocabulary.save(fitted.stored[axis], location)
        saved[name] = job.folder.relative(location)
        if len(fitted.searched[axis]) > len(fitted.stored[axis]):
            lookups[axis] = job.folder.work_file(name)
            vocabulary.save(fitted.searched[axis], lookups[axis])
        if fitted.reserved and (unseen := fitted.stored[axis].counts[vocabulary.UNSEEN]):
            job.tell(
                [
                    f"{unseen:,} lines have a {name} id that the vocabulary lacks, and get the index {vocabulary.UNSEEN}"
                ]
            )
    shape = len(fitted.stored[ROW]), len(fitted.stored[COL])
    edges = spaces.edges_from_counts(fitted.searched[ROW].counts)
    return Space(shape, edges, lookups, fitted.reserved), saved, fitted.stored[ROW].tokens.type
