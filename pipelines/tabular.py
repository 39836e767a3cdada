"""The Beam graph that turns a table into shards."""

import apache_beam as beam

from shardwright.pipelines.folder import BuildFolder
from shardwright.pipelines.plan import Plan
from shardwright.records.compression import SUFFIXES
from shardwright.schemas.manifest import TRAIN
from shardwright.transforms.convert import ConvertAndCount
from shardwright.transforms.encode import EncodeExamples
from shardwright.transforms.read import ReadTasks
from shardwright.transforms.rejects import Rejects
from shardwright.transforms.sink import WriteFramedTFRecord


def add_steps(pipeline: beam.Pipeline, plan: Plan, folder: BuildFolder) -> None:
    """The job's last step saves its Tally and shards in `folder`, since a job can't return anything."""
    output = plan.config.output
    most_bad = plan.config.errors.allowance(sum(file.most_rows for file in plan.table.files))
    typed, tally = (
        pipeline
        | "Read" >> ReadTasks(plan.tasks, plan.conversion.columns)
        | "Convert" >> ConvertAndCount(plan.conversion, Rejects(folder.rejected, most_bad))
    )
    write = WriteFramedTFRecord(
        folder.shard_prefix(TRAIN),
        file_name_suffix=".tfrecord" + SUFFIXES[output.compression],
        num_shards=output.num_shards,
        shard_size_mb=None if output.num_shards else output.shard_size_mb,
        compression=output.compression,
    )
    shards = typed | "Encode" >> EncodeExamples(output.rows_per_record) | "Write" >> write
    tally | "SaveResult" >> beam.Map(folder.save_result, beam.pvalue.AsList(shards))
