"""Opens a dataset: a folder that Shardwright built, or TFRecord files from anywhere."""

import os
import posixpath
from collections.abc import Sequence

from shardwright.reading.dataset import Dataset
from shardwright.reading.stream import RecordFile
from shardwright.schemas.errors import ConfigError
from shardwright.schemas.locations import absolute
from shardwright.schemas.manifest import TRAIN, Shard
from shardwright.storage.datasets import Published, find_dataset, owner_of
from shardwright.storage.files import shown
from shardwright.storage.listing import list_inputs

Location = str | os.PathLike[str]


def open_dataset(path: Location | Sequence[Location], *, scan_all: bool = False) -> Dataset:
    """Opens an output folder, or any TFRecord files, folders and globs, which become the split "train".

    The schema of large files from another writer comes from a sample, unless `scan_all` is set.
    """
    paths = [
        absolute(os.fspath(each), os.getcwd())
        for each in ([path] if isinstance(path, str | os.PathLike) else path)
    ]
    if not paths:
        raise ConfigError("open_dataset needs at least one path")
    if len(paths) == 1 and (published := find_dataset(paths[0])):
        splits = published.manifest.splits.items()
        parts = {name: [record_file(published, shard) for shard in split.shards] for name, split in splits}
        return Dataset(parts, published, scan_all)
    listed = list_inputs(paths, hint="Check the path")
    one_in_each_folder = {posixpath.dirname(file.location): file.location for file in listed}.values()
    published = next(filter(None, map(owner_of, one_in_each_folder)), None)
    if published is None:
        return Dataset(
            {TRAIN: [RecordFile(f.location, f.size, version=f.version) for f in listed]}, None, scan_all
        )
    shards = [published.shard_at(file.location) for file in listed]
    if not all(shards):  # Read as plain TFRecords, they would lose their types and their packing.
        raise ConfigError(
            f"{listed[shards.index(None)].name} is not part of the build in {shown(published.folder)}. "
            "Open each dataset by itself, or build one with both as its source"
        )
    return Dataset({TRAIN: [record_file(published, shard) for shard in shards if shard]}, published, scan_all)


def record_file(published: Published, shard: Shard) -> RecordFile:
    index = published.locate(shard.index) if shard.index else None
    return RecordFile(published.locate(shard.path), shard.bytes, shard, index, str(shard.crc32c))
