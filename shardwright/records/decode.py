"""Decodes framed records into Arrow lists. It sizes every buffer that `decode_kernels` writes to."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shardwright.records import decode_kernels as kernels
from shardwright.records.example_kernels import BYTES, FLOAT, INT64
from shardwright.records.framing import FOOTER_SIZE, HEADER_SIZE, Frames
from shardwright.schemas.errors import quote
from shardwright.schemas.stored import Kind

FEATURES, FEATURE_LISTS = kernels.FIRST, kernels.SECOND  # An Example has the first, a SequenceExample both.
_TAGS: dict[Kind, int] = {"bytes_list": BYTES, "float_list": FLOAT, "int64_list": INT64}
_KINDS = {tag: kind for kind, tag in _TAGS.items()}
_MALFORMED = "is not a well-formed tf.train.Example"
_MOST_UNKNOWN = 4096
MAX_KEYS = 100_000


class BadRecordError(Exception):
    """Its arguments are the record's index in its block, and what is wrong with it."""


class Keys:
    """The keys to look for in one of a record's maps."""

    def __init__(self, names: Sequence[str], map_tag: int = FEATURES) -> None:
        self.names, self.map_tag = sorted(names), map_tag
        encoded = [name.encode() for name in self.names]
        self._keys = np.frombuffer(b"".join(encoded), np.uint8)
        self._offsets = np.cumsum([0, *map(len, encoded)])
        self._slots = np.full(1 << (2 * len(names)).bit_length(), kernels.ABSENT)
        kernels.fill_slots(self._keys, self._offsets, self._slots)

    def locate(self, frames: Frames) -> tuple[dict[str, np.ndarray], dict[str, int]]:
        """For each key, the range of its value in each record. Also some other keys, with a record for each."""
        data, records = _parts(frames)
        found, unknown = (
            np.full((len(self.names), len(records), 2), kernels.ABSENT, np.int32),
            np.empty((_MOST_UNKNOWN, 3), np.int64),
        )
        bad, count = kernels.locate(
            data, records, self.map_tag, self._keys, self._offsets, self._slots, found, unknown
        )
        _check(bad)
        others: dict[str, int] = {}
        for record, start, stop in unknown[:count].tolist():
            try:
                others.setdefault(data[start:stop].tobytes().decode(), record)
            except UnicodeDecodeError:
                raise BadRecordError(record, _MALFORMED) from None
        return dict(zip(self.names, found, strict=True)), others

    def with_all_of(self, frames: Frames) -> "Keys":
        keys = self
        while others := keys.locate(frames)[1]:
            if len(keys.names) + len(others) > MAX_KEYS:
                raise BadRecordError(min(others.values()), f"brings the keys to more than {MAX_KEYS:,}")
            keys = Keys([*keys.names, *others], self.map_tag)
        return keys


def kind_of(frames: Frames, ranges: np.ndarray, map_tag: int) -> Kind | None:
    data = _read_only(frames.data)
    return _KINDS.get(
        kernels.first_kind(data, _steps(data, ranges)[1] if map_tag == FEATURE_LISTS else ranges)
    )


def decode_lists(frames: Frames, key: str, ranges: np.ndarray, kind: Kind, map_tag: int) -> pa.Array:
    """A list for each record, or null where the key or its kind is absent. A feature list is a list of those."""
    data = _read_only(frames.data)
    if map_tag == FEATURES:
        return _extract(data, key, ranges, kind)
    offsets, steps = _steps(data, ranges)
    try:
        inner = _extract(data, key, steps, kind)
    except BadRecordError as error:
        raise BadRecordError(
            int(np.searchsorted(offsets, error.args[0], "right")) - 1, error.args[1]
        ) from None
    return _lists(offsets, ranges[:, 0] != kernels.ABSENT, inner)


def decode_sparse_examples(frames: Frames) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    fields = np.zeros((3, len(frames)), np.int32)
    _check(kernels.extract_sparse_examples(*_parts(frames), fields), "is not a well-formed SparseExample")
    return fields[0].astype(np.int64), fields[1].astype(np.int64), fields[2].view(np.float32)


def _extract(data: np.ndarray, key: str, ranges: np.ndarray, kind: Kind) -> pa.Array:
    tag, room = _TAGS[kind], _bytes_in(ranges) + 1
    kinds, offsets = np.zeros(len(ranges), np.uint8), np.zeros(len(ranges) + 1, np.int32)
    numbers = np.frombuffer(pa.allocate_buffer(8 * (1 if tag == FLOAT else room)), np.int64)
    raw = np.frombuffer(pa.allocate_buffer(1 if tag == INT64 else room), np.uint8)
    _check(kernels.extract(data, ranges, tag, kinds, offsets, numbers, raw))
    present, count = kinds == tag, int(offsets[-1])
    if (other := (kinds != 0) & ~present).any():
        at = int(np.argmax(other))
        raise BadRecordError(at, f"has {quote(key)} as {_KINDS[kinds[at]]}, and {kind} was expected")
    if tag == BYTES:
        buffers = [
            None,
            pa.py_buffer(numbers[: count + 1].astype(np.int32)),
            pa.py_buffer(raw[: numbers[count]]),
        ]
        return _lists(offsets, present, pa.Array.from_buffers(pa.binary(), count, buffers))
    return _lists(
        offsets,
        present,
        pa.array(numbers[:count].copy() if tag == INT64 else raw[: 4 * count].view(np.float32)),
    )


def _steps(data: np.ndarray, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets, steps = np.zeros(len(ranges) + 1, np.int32), np.empty((_bytes_in(ranges) // 2, 2), np.int32)
    _check(kernels.split_steps(data, ranges, offsets, steps))
    return offsets, steps[: offsets[-1]]


def _lists(offsets: np.ndarray, present: np.ndarray, values: pa.Array) -> pa.Array:
    buffers = [pa.py_buffer(np.packbits(present, bitorder="little")), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(values.type), len(present), buffers, children=[values])


def _bytes_in(ranges: np.ndarray) -> int:
    return int((ranges[:, 1] - ranges[:, 0]).sum())


def _parts(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """The data, and the range of each payload in it."""
    if len(frames.data) >= 2**31:
        raise BadRecordError(0, "is too large to decode")
    ranges = np.column_stack([frames.offsets[:-1] + HEADER_SIZE, frames.offsets[1:] - FOOTER_SIZE])
    return _read_only(frames.data), ranges.astype(np.int32)


def _read_only(data: np.ndarray) -> np.ndarray:
    return np.frombuffer(data.data.toreadonly(), np.uint8)


def _check(bad: int, problem: str = _MALFORMED) -> None:
    if bad != kernels.DONE:
        raise BadRecordError(int(bad), problem)
