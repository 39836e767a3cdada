"""The click log from CSV to TFRecords."""

import shutil
import sys
from pathlib import Path

from benchmarks.measure import Measured, in_own_process, measure, print_table


def run(folder: Path, rows: int, repeats: int) -> None:
    output, fewer, few = folder / "output", rows // 10, 1000
    logs = {count: folder / f"clicks-{count}.csv" for count in (rows, fewer, few)}
    for count, path in logs.items():
        if not path.exists():
            in_own_process("benchmarks.click_log", "write", path, count)

    def ours(count: int, times: int = repeats) -> Measured:
        return measure(["shardwright", "convert", logs[count], "-o", output], output, times)

    def peer(name: str, count: int, *more: object, times: int = 1) -> Measured:
        return measure(["benchmarks.peers", name, logs[count], output, *more], output, times)

    def digest(pattern: str) -> str:
        return in_own_process("benchmarks.records", "click_log_digest", str(output / pattern))

    ours(rows, 1)  # Not counted: it compiles the kernels and warms the page cache, for the peers too.
    results = [("Shardwright", rows, ours(rows))]
    written = sum(shard.stat().st_size for shard in output.glob("current/data/train/*"))
    expected = digest("current/data/train/*")
    results.append(("Beam + tfx-bsl", rows, peer("tfx-bsl", rows)))
    same = digest("part-*") == expected
    results.append(("parse-and-write floor", rows, peer("floor", rows, written, times=repeats)))
    results.append(("Shardwright", fewer, ours(fewer)))
    expected = digest("current/data/train/*")
    results.append(("row-wise Beam", fewer, peer("row-wise", fewer)))
    same &= digest("part-*") == expected
    results.append(("Shardwright", few, ours(few)))
    results.append(("shardwright --help", 0, measure(["shardwright", "--help"], output, repeats)))
    shutil.rmtree(output, ignore_errors=True)

    print(
        f"\nClick log: {logs[rows].stat().st_size / 1e9:.2f} GB of CSV to {written / 1e9:.2f} GB of TFRecords\n"
    )
    print_table(results)
    if not same:
        sys.exit("A peer wrote other records than Shardwright did.")
    print("\nTensorFlow reads the same values, in the same order, from Shardwright and from both Beam peers.")
