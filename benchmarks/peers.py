"""Other ways to turn the click log into TFRecords: `python -m benchmarks.peers NAME CSV FOLDER [BYTES]`.

The Beam peers run a process for each core. Beam's own `multi_processing` mode listens on every network
interface, so each process runs its share of the file in a pipeline of its own. That also spares the peers
Beam's traffic between processes.
"""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from benchmarks.click_log import INTEGERS, SCHEMA

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_RANGE_BYTES = 4 * 2**20

Range = tuple[str, int, int]


def line_ranges(path: str) -> list[Range]:
    """Whole lines, past the header. The click log has no quotes."""
    size, edges = os.path.getsize(path), []
    with open(path, "rb") as stream:
        for offset in range(0, size, _RANGE_BYTES):
            stream.seek(offset)
            edges.append(offset + len(stream.readline()))
    return [(path, start, stop) for start, stop in pairwise([*edges, size]) if start < stop]


def read_range(part: Range) -> bytes:
    path, start, stop = part
    with open(path, "rb") as stream:
        stream.seek(start)
        return stream.read(stop - start)


def _parse(part: Range) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.BufferReader(read_range(part)),
        pyarrow.csv.ReadOptions(column_names=SCHEMA.names, use_threads=False, block_size=2 * _RANGE_BYTES),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=SCHEMA, null_values=[""], strings_can_be_null=True
        ),
    )


def _encode_with_tfx_bsl(part: Range) -> Iterator[bytes]:
    import numpy as np
    from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

    lists = []
    for column in _parse(part).columns:
        values = column.combine_chunks()
        present = values.is_valid().to_numpy(zero_copy_only=False)
        offsets = pa.array(np.concatenate([[0], np.cumsum(present)]), pa.int64())
        values = values.drop_null().cast(pa.int64() if values.type == pa.int64() else pa.large_binary())
        lists.append(pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(~present)))
    yield from RecordBatchToExamplesEncoder().encode(pa.record_batch(lists, names=SCHEMA.names))


def _encode_row_by_row(part: Range) -> Iterator[bytes]:
    import tensorflow as tf

    for line in read_range(part).splitlines():
        example = tf.train.Example()
        features = example.features.feature
        for index, (name, cell) in enumerate(zip(SCHEMA.names, line.split(b","), strict=True)):
            if cell and index < len(INTEGERS):
                features[name].int64_list.value.append(int(cell))
            elif cell:
                features[name].bytes_list.value.append(cell)
        yield example.SerializeToString()


def _run_share(encode: Callable[[Range], Iterator[bytes]], parts: list[Range], prefix: str) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    with beam.Pipeline(FnApiRunner(), PipelineOptions([])) as pipeline:
        records = (
            pipeline | beam.Create(parts, reshuffle=False) | beam.FlatMap(encode).with_output_types(bytes)
        )
        records | beam.io.WriteToTFRecord(prefix)


def _beam(encode: Callable[[Range], Iterator[bytes]], path: str, folder: str) -> None:
    parts = line_ranges(path)
    edges = [len(parts) * index // CORES for index in range(CORES + 1)]
    shares = [(encode, parts[a:b], f"{folder}/part-{a:06d}") for a, b in pairwise(edges) if a < b]
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        pool.starmap(_run_share, shares)


def _floor(path: str, folder: str, total: str) -> None:
    """Only parses the CSV with Arrow, and writes as many bytes as the dataset has."""
    parts = line_ranges(path)
    filler = os.urandom(int(total) // len(parts))

    def work(worker: int) -> None:
        with Path(folder, f"part-{worker}").open("wb") as stream:
            for part in parts[worker::CORES]:
                _parse(part)
                stream.write(filler)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(work, range(CORES)))


PEERS: dict[str, Callable[..., Any]] = {
    "tfx-bsl": lambda path, folder: _beam(_encode_with_tfx_bsl, path, folder),
    "row-wise": lambda path, folder: _beam(_encode_row_by_row, path, folder),
    "floor": _floor,
}

if __name__ == "__main__":
    os.makedirs(sys.argv[3], exist_ok=True)
    PEERS[sys.argv[1]](*sys.argv[2:])
