"""The seeded tables that the benchmarks convert."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

# Shaped like an advertising click log: a label, 13 counts and 26 hashed categories.
INTEGERS = ["label", *(f"int_{index}" for index in range(13))]
STRINGS = [f"cat_{index}" for index in range(26)]
EMBEDDING = 256
SCHEMAS = {
    "clicks": pa.schema(
        [(name, pa.int64()) for name in INTEGERS] + [(name, pa.string()) for name in STRINGS]
    ),
    "embeddings": pa.schema({"id": pa.int64(), "embedding": pa.list_(pa.float32(), EMBEDDING)}),
    "texts": pa.schema({"id": pa.int64(), "text": pa.string()}),
}

_ROWS_AT_A_TIME, _ROW_GROUP_BYTES = 250_000, 64 * 2**20


def kind_of(path: str | Path) -> str:
    """A file is named KIND-ROWS.FORMAT."""
    return Path(path).stem.partition("-")[0]


def write(path: Path) -> None:
    kind, rows, unfinished = kind_of(path), int(path.stem.partition("-")[2]), path.with_suffix(".part")
    counts = [min(_ROWS_AT_A_TIME, rows - start) for start in range(0, rows, _ROWS_AT_A_TIME)]
    batches = (
        pa.record_batch(each, SCHEMAS[kind]) for each in _COLUMNS[kind](np.random.default_rng(0), counts)
    )
    if path.suffix == ".parquet":
        with pq.ParquetWriter(unfinished, SCHEMAS[kind]) as writer:
            for batch in batches:
                writer.write_batch(batch, len(batch) * _ROW_GROUP_BYTES // batch.nbytes)
    else:
        quoting = "needed" if kind == "texts" else "none"
        with unfinished.open("wb") as stream:
            stream.write(",".join(SCHEMAS[kind].names).encode() + b"\n")
            for batch in batches:
                pyarrow.csv.write_csv(
                    batch, stream, pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
                )
    unfinished.rename(path)


def _clicks(random: np.random.Generator, counts: list[int]) -> Iterator[list[pa.Array]]:
    sizes = np.geomspace(20, 1_000_000, len(STRINGS)).astype(int)
    tokens = [pa.array(np.char.mod("%08x", random.integers(0, 2**32, size))) for size in sizes]
    for count in counts:
        columns = [pa.array(random.random(count) < 0.25).cast(pa.int64())]
        for _ in INTEGERS[1:]:
            numbers = random.lognormal(2, 2, count).astype(np.int64)
            columns.append(pa.array(numbers, mask=random.random(count) < 0.2))
        for choices in tokens:
            picks = (len(choices) * random.random(count) ** 3).astype(np.int64)
            columns.append(choices.take(pa.array(picks, mask=random.random(count) < 0.1)))
        yield columns


def _embeddings(random: np.random.Generator, counts: list[int]) -> Iterator[list[pa.Array]]:
    for count in counts:
        values = pa.array(random.standard_normal(count * EMBEDDING, np.float32))
        yield [
            pa.array(random.integers(0, 2**40, count)),
            pa.FixedSizeListArray.from_arrays(values, EMBEDDING),
        ]


def _texts(random: np.random.Generator, counts: list[int]) -> Iterator[list[pa.Array]]:
    """About 1 kB of words with commas, quotes and line breaks, and without digits."""
    letters = np.frombuffer(b"etaoinshrdlucmfwypvbgk" * 10 + b" " * 40 + b",,,\n\n\n" + b'"', np.uint8)
    for count in counts:
        offsets = np.append(0, np.cumsum(random.integers(500, 1500, count))).astype(np.int32)
        text = letters[random.integers(0, len(letters), offsets[-1], np.uint16)]
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
        yield [pa.array(random.integers(0, 2**40, count)), pa.Array.from_buffers(pa.string(), count, buffers)]


_COLUMNS: dict[str, Callable[..., Iterator[list[pa.Array]]]] = {
    "clicks": _clicks,
    "embeddings": _embeddings,
    "texts": _texts,
}
