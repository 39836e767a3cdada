"""A seeded CSV shaped like an advertising click log: a label, 13 counts and 26 hashed categories."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

INTEGERS = ["label", *(f"int_{index}" for index in range(13))]
STRINGS = [f"cat_{index}" for index in range(26)]
SCHEMA = pa.schema([(name, pa.int64()) for name in INTEGERS] + [(name, pa.string()) for name in STRINGS])

_ROWS_AT_A_TIME = 250_000


def write(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    sizes = np.geomspace(20, 1_000_000, len(STRINGS)).astype(int)
    tokens = [pa.array(np.char.mod("%08x", random.integers(0, 2**32, size))) for size in sizes]
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    unfinished = path.with_suffix(".part")
    with unfinished.open("wb") as stream:
        stream.write(",".join(SCHEMA.names).encode() + b"\n")
        for start in range(0, rows, _ROWS_AT_A_TIME):
            count = min(_ROWS_AT_A_TIME, rows - start)
            columns = [pa.array(random.random(count) < 0.25).cast(pa.int64())]
            for _ in INTEGERS[1:]:
                counts = random.lognormal(2, 2, count).astype(np.int64)
                columns.append(pa.array(counts, mask=random.random(count) < 0.2))
            for choices in tokens:
                picks = (len(choices) * random.random(count) ** 3).astype(np.int64)
                columns.append(choices.take(pa.array(picks, mask=random.random(count) < 0.1)))
            pyarrow.csv.write_csv(pa.record_batch(columns, schema=SCHEMA), stream, options)
    unfinished.rename(path)
