"""Ways to build a dataset, and to read it back with TensorFlow and protobuf alone."""

import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import shardwright as sw
from shardwright.columns.layout import encode_batch
from shardwright.pipelines.plan import make_plan
from shardwright.schemas.config_file import load_config
from shardwright.storage.listing import list_inputs

COMPRESSION_TYPES = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}


def decode(payload):
    """An Example as {key: values}. A key whose list has no type gives None."""
    import tensorflow as tf

    features = tf.train.Example.FromString(payload).features.feature
    kinds = {key: feature.WhichOneof("kind") for key, feature in features.items()}
    return {key: kind and list(getattr(features[key], kind).value) for key, kind in kinds.items()}


def payloads(files, compression="none"):
    import tensorflow as tf

    dataset = tf.data.TFRecordDataset([str(file) for file in files], COMPRESSION_TYPES[compression])
    return [payload for batch in dataset.batch(4096).as_numpy_iterator() for payload in batch]


def records(result, split="train"):
    return [decode(payload) for payload in payloads(result.files[split], result.manifest["compression"])]


def column(result, key):
    """A scalar feature's value in each record, or None."""
    return [record.get(key, [None])[0] for record in records(result)]


def types(result):
    return {name: entry["type"] for name, entry in result.manifest["features"].items()}


def notes(result):
    return "\n".join(result.manifest["notes"])


def save(data, name=None):
    """Writes text or bytes as they are, and an Arrow table or a dict of columns as Parquet."""
    path = Path(name or ("in.csv" if isinstance(data, str | bytes) else "in.parquet"))
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(data, str | bytes):
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    else:
        pq.write_table(pa.table(data), path)
    return path


def config_for(data, features=None, name=None, source=None, output=None, **sections):
    path = data if isinstance(data, Path | list) else save(data, name)
    return {
        "source": {"path": path, **(source or {})},
        "features": features,
        "output": {"path": "out", **(output or {})},
        **sections,
    }


def build(data, features=None, workers=None, **options):
    return sw.build(config_for(data, features, **options), workers=workers, force=True)


def sampled(data, features=None, **options):
    """The records and bad rows of a small input, from the plain functions and without a pipeline."""
    config = load_config(config_for(data, features, **options))
    sample = make_plan(config, list_inputs(config.source.path)).sample
    blocks = [
        frames for each in sample for frames, _ in encode_batch(each.batch, config.output.rows_per_record)
    ]
    found = [decode(payload) for frames in blocks for payload in frames.payloads()]
    return found, [row for each in sample for row in each.bad]


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "shardwright", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
