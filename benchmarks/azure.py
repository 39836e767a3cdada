"""Streaming the click log from Azurite into `tf.data`."""

import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.measure import input_file, measure, print_table
from benchmarks.reading import take_turns
from tests.servers import azurite

_DISK = "to_tf from a disk"


def run(folder: Path, rows: int, repeats: int) -> None:
    local, results = folder / "output", []
    with tempfile.TemporaryDirectory(dir=folder) as blobs, azurite.running(Path(blobs)) as accounts:
        account = accounts[azurite.ACCOUNT]
        os.environ["AZURE_STORAGE_CONNECTION_STRING"] = account.connection_string
        for count in (rows, rows // 4):
            remote = f"az://{account.new_container().container_name}/clicks"
            for output in (remote, local):
                measure(
                    ["shardwright", "convert", input_file(folder, f"clicks-{count}.csv"), "-o", output],
                    local,
                    1,
                )
            size = sum(shard.stat().st_size for shard in local.glob("current/data/train/*"))
            print(f"\n- {count:,} rows are {size / 1e9:.2f} GB")
            readers = {
                _DISK: ("to_tf", local),
                "download only": ("download", remote),
                "to_tf from Azurite": ("to_tf", remote),
            }
            results += [
                (label, count, found) for label, found in take_turns(folder, readers, repeats).items()
            ]
    shutil.rmtree(local)
    print("\nReading the click log from Azurite\n")
    print_table(results, against=_DISK)
