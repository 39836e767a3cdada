"""JSON Lines. Also one top-level array of objects, or objects printed over several lines each."""

import codecs
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from shardwright.columns import json_kernel
from shardwright.columns.batch import BadRow, Batch, Origin, Place
from shardwright.columns.json_text import Parsed, parse_json
from shardwright.schemas.config import Source
from shardwright.schemas.errors import DataError, quote
from shardwright.storage.listing import InputFile
from shardwright.transforms.sources.base import Span, TableFile, spans_from
from shardwright.transforms.sources.lines import (
    count_bytes,
    find_lines,
    last_line_end,
    newline_of,
    whole_lines,
)
from shardwright.transforms.sources.text import TextFile, open_text

_NOT_AN_OBJECT = (
    "expected one JSON object",
    f"It must be valid, with no key twice, one kind of item in each list, and at most {json_kernel.MAX_NESTING} levels",
)


@dataclass(frozen=True, kw_only=True)
class JsonFile(TableFile):
    text: TextFile
    newline: int
    start: int
    first_line: int
    by_line: bool
    closing: bytes  # What follows the last object.

    @property
    def most_rows(self) -> float:
        return self.file.size / 2 if self.text.seekable else math.inf

    def cut(self, size: int) -> list[Span]:
        return self.text.cut(self.start, self.first_line, size if self.by_line else self.file.size)

    def survey(self, span: Span) -> tuple[int | None, int]:
        start, lines = None, 0
        for offset, data in whole_lines(self.text, span, self.start, self.newline):
            start, lines = offset if start is None else start, lines + count_bytes(data, self.newline)
        return start, lines

    def settle(self, spans: Sequence[Span], surveys: Sequence[tuple[int | None, int]]) -> list[Span]:
        starts, line = [], self.first_line
        for start, lines in surveys:
            starts.append(None if start is None else (start, line))
            line += lines
        return spans_from(starts, self.file.size)

    def read(self, span: Span, wanted: Collection[str] | None, batch_bytes: int) -> Iterator[Batch]:
        line, used = span.first, 0
        with self.text.open(span.start, span.stop, batch_bytes) as window:
            while window.advance(used, line):
                find = self._find_lines if self.by_line else self._find_objects
                starts, ends, lines, blank, used = find(window.data, window.final, line)
                counts = {"blank": blank, "source_bytes": window.stored_bytes()}
                for batch in self._batches(window.data, starts, ends, lines):
                    yield replace(batch, **counts)  # type: ignore[arg-type]
                    counts = {}
                line += count_bytes(window.data[:used], self.newline)

    def _find_lines(
        self, data: np.ndarray, final: bool, line: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, int]:
        used = len(data) if final else last_line_end(data, self.newline)
        room = count_bytes(data, self.newline) + 2
        starts, blank = np.empty(room, np.int64), np.empty(room, bool)
        count = find_lines(data[:used], self.newline, starts, blank)
        rows = np.flatnonzero(~blank[:count])
        return starts[rows], starts[rows + 1], rows + line, count - len(rows), used

    def _find_objects(
        self, data: np.ndarray, final: bool, line: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, int]:
        room = count_bytes(data, ord("{"))
        starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
        count, used = json_kernel.find_values(data, starts, ends)
        breaks = np.flatnonzero(data[:used] == self.newline)
        rest = data[used:].tobytes().strip()
        if rest != self.closing and (final or rest[:1] not in (b"", b"{")):
            place = Place(self.file.location, "line", line + len(breaks))
            got = quote(rest) if rest else "the end of the file"
            raise DataError(f"{place}: expected a whole JSON object, got {got}. Is the file complete?")
        return starts[:count], ends[:count], np.searchsorted(breaks, starts[:count]) + line, 0, used

    def _batches(
        self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray, lines: np.ndarray
    ) -> Iterator[Batch]:
        edges = np.append(np.column_stack([starts, ends]).ravel(), len(data)).astype(np.int32)
        text = pa.Array.from_buffers(
            pa.binary(), len(edges) - 1, [None, pa.py_buffer(edges), pa.py_buffer(data)]
        )
        parsed = list(parse_json(data, starts, ends))
        broken = np.sort(np.concatenate([p.pieces for p in parsed if p.table is None] or [starts[:0]]))
        runs = [run for run in parsed if run.table is not None]
        # Each bad line goes with the run of good lines around it, to keep bad rows in the input's order.
        cuts = np.searchsorted(broken, [run.pieces[0] for run in runs[1:]])
        for run, bad in zip(
            runs or [Parsed(starts[:0], pa.record_batch({}))], np.split(broken, cuts), strict=True
        ):
            pieces = run.pieces
            yield Batch(
                run.table,
                Origin.of(self.file.location, "line", lines[pieces], text.take(2 * pieces)),
                run.untyped,
                bad=tuple(
                    BadRow(
                        Place(self.file.location, "line", int(lines[row])),
                        *_NOT_AN_OBJECT,
                        text=text[2 * row].as_py().rstrip(b"\r\n"),
                    )
                    for row in bad
                ),
            )


def describe(file: InputFile, options: Source, _like: TableFile | None) -> JsonFile:
    text = open_text(file, options.encoding)
    head = text.head(64 * 1024)[0]
    newline = newline_of(head)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    array = re.match(rb"\s*\[(?=\s*[{\]])", head[start:])
    start += array.end() if array else 0
    return JsonFile(
        file=file,
        columns=None,
        settings={"compression": text.compression or "none", "encoding": text.encoding},
        text=text,
        newline=newline,
        start=start,
        first_line=head.count(newline, 0, start) + 1,
        by_line=not array and not re.match(rb"\s*\{[ \t]*[\r\n]", head[start:]),
        closing=b"]" if array else b"",
    )
