import argparse
from pathlib import Path

from benchmarks import interactions, reading, tables

parser = argparse.ArgumentParser(prog="./run.sh bench", description="Shardwright beside its peers.")
parser.add_argument("--only", choices=["tables", "interactions", "reading"], help="run one benchmark")
parser.add_argument("--lines", type=int, default=10_000_000, help="interactions (default: 10M)")
parser.add_argument("--rows", type=int, default=5_000_000, help="rows of the click log (default: 5M)")
parser.add_argument("--repeats", type=int, default=3, help="runs of each fast program (default: 3)")
parser.add_argument("--folder", type=Path, default=Path("out/benchmarks"), help="for data and output (5 GB)")
arguments = parser.parse_args()

arguments.folder.mkdir(parents=True, exist_ok=True)
if arguments.only in (None, "tables"):
    tables.run(arguments.folder.resolve(), arguments.rows, arguments.repeats)
if arguments.only in (None, "interactions"):
    interactions.run(arguments.folder.resolve(), arguments.lines, arguments.repeats)
if arguments.only in (None, "reading"):
    reading.run(arguments.folder.resolve(), arguments.rows, arguments.repeats)
