"""Reading the click log back. `python -m benchmarks.reading NAME DATASET` times one reader, after its imports."""

import glob
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.click_log import INTEGERS, STRINGS
from benchmarks.measure import Measured, in_own_process, measure, print_table

_BATCH, _LOOKUPS = 1024, 1000


def _hand_tuned(dataset: str) -> Any:
    import tensorflow as tf

    spec = {name: tf.io.FixedLenFeature([], tf.int64, 0) for name in INTEGERS}
    spec |= {name: tf.io.FixedLenFeature([], tf.string, "") for name in STRINGS}
    shards = sorted(glob.glob(f"{dataset}/current/data/train/*"))
    records = tf.data.TFRecordDataset(shards, buffer_size=2**20).batch(_BATCH)
    return records.map(lambda batch: tf.io.parse_example(batch, spec), tf.data.AUTOTUNE).prefetch(
        tf.data.AUTOTUNE
    )


def _split(dataset: str) -> Any:
    import shardwright as sw

    return sw.open_dataset(dataset)["train"]


def _lookups(dataset: str) -> Any:
    split = _split(dataset)
    return (split[index] for index in np.random.default_rng(0).integers(0, len(split), _LOOKUPS))


READERS: dict[str, Callable[[str], Any]] = {
    "hand-tuned tf.data": _hand_tuned,
    "to_tf": lambda dataset: _split(dataset).to_tf(_BATCH),
    "iter_batches": lambda dataset: _split(dataset).iter_batches(),
    "split[i]": _lookups,
}


def run(folder: Path, rows: int, repeats: int) -> None:
    dataset, seconds = folder / "output", folder / "seconds"
    results = []
    for count, names in ((rows, list(READERS)), (rows // 10, ["iter_batches", "split[i]"])):
        log = folder / f"clicks-{count}.csv"
        if not log.exists():
            in_own_process("benchmarks.click_log", "write", log, count)
        measure(["shardwright", "convert", log, "-o", dataset], dataset, 1)
        times: dict[str, list[float]] = {name: [] for name in names}
        peaks = {}
        for name in names * repeats:
            peaks[name] = measure(
                ["benchmarks.reading", name, dataset, seconds], folder / "unused", 1
            ).peak_bytes
            times[name].append(float(seconds.read_text()))
        results += [
            (n, count, Measured(float(np.median(t)), min(t), max(t), peaks[n])) for n, t in times.items()
        ]
    shutil.rmtree(dataset)
    print(f"\nReading the click log: one pass, or {_LOOKUPS:,} random rows\n")
    print_table(results, against="hand-tuned tf.data")


if __name__ == "__main__":
    next(iter(READERS[sys.argv[1]](sys.argv[2])))  # Loads the libraries and the kernels.
    started = time.perf_counter()
    for _ in READERS[sys.argv[1]](sys.argv[2]):
        pass
    Path(sys.argv[3]).write_text(str(time.perf_counter() - started))
