"""The Beam graphs. Each saves its result in the build's folder, since a job can't return anything."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.pipelines.folder import BuildFolder
from shardwright.pipelines.plan import Plan
from shardwright.records.compression import SUFFIXES
from shardwright.schemas.manifest import TRAIN
from shardwright.sparse.layouts import Layout
from shardwright.transforms.convert import ConvertAndCount
from shardwright.transforms.encode import EncodeExamples
from shardwright.transforms.interactions import EncodeSparseExamples, LayOutInteractions, TakeCensus
from shardwright.transforms.read import ReadTasks
from shardwright.transforms.rejects import Rejects
from shardwright.transforms.sink import WriteFramedTFRecord


def write_table(pipeline: beam.Pipeline, plan: Plan, folder: BuildFolder) -> None:
    """Saves the Tally and the shards."""
    typed, tally = _read_and_convert(pipeline, plan, folder)
    shards = _write(typed | "Encode" >> EncodeExamples(plan.config.output.rows_per_record), plan, folder)
    tally | "SaveResult" >> beam.Map(folder.save_result, AsList(shards))


def count_interactions(pipeline: beam.Pipeline, plan: Plan, folder: BuildFolder) -> None:
    """Saves the Tally and the Census."""
    assert plan.interactions is not None
    typed, tally = _read_and_convert(pipeline, plan, folder)
    census = typed | "Count" >> beam.CombineGlobally(TakeCensus(plan.interactions.ids == "vocabulary"))
    tally | "SaveResult" >> beam.Map(folder.save_result, AsSingleton(census))


def write_interactions(pipeline: beam.Pipeline, plan: Plan, folder: BuildFolder, layout: Layout) -> None:
    """Saves the Tally of the input's rows, that of the entries, and the shards."""
    typed, tally = _read_and_convert(pipeline, plan, folder)
    records, entries = typed | "LayOut" >> LayOutInteractions(layout)
    if layout.options.layout == "sparse_example":
        encode = EncodeSparseExamples()
    else:
        encode = EncodeExamples(plan.config.output.rows_per_record)
    shards = _write(records | "Encode" >> encode, plan, folder)
    tally | "SaveResult" >> beam.Map(folder.save_result, AsSingleton(entries), AsList(shards))


def _read_and_convert(pipeline: beam.Pipeline, plan: Plan, folder: BuildFolder) -> Any:
    batches = pipeline | "Read" >> ReadTasks(plan.tasks, plan.conversion.columns)
    return batches | "Convert" >> ConvertAndCount(
        plan.conversion, Rejects(folder.rejected, plan.most_bad_rows)
    )


def _write(blocks: beam.PCollection, plan: Plan, folder: BuildFolder) -> beam.PCollection:
    output = plan.config.output
    return blocks | "Write" >> WriteFramedTFRecord(
        folder.shard_prefix(TRAIN),
        file_name_suffix=".tfrecord" + SUFFIXES[output.compression],
        num_shards=output.num_shards,
        shard_size_mb=None if output.num_shards else output.shard_size_mb,
        compression=output.compression,
        index_folder=folder.index_folder(TRAIN) if output.compression == "none" else None,
    )
