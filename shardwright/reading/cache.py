"""Local copies of shards, uncompressed, for the epochs after the first."""

import contextlib
import hashlib
import os
import uuid

from shardwright.reading.stream import RecordFile
from shardwright.storage import files


def cached_copy(part: RecordFile, folder: str) -> str:
    """Copies `part` into `folder`, unless a whole copy of this very file is there.

    The name holds a digest of the source's place and version, so a stale copy is never found. It also holds
    the copy's size, and appears only once every record has been checked, so a partial one never counts.
    """
    digest = hashlib.sha256(repr((part.location, part.size, part.version)).encode()).hexdigest()[:32]
    own = files.join(folder, digest)
    files.make_folder(own)
    for name in os.listdir(own):
        if name == f"{files.size_of(files.join(own, name))}.tfrecord":
            return files.join(own, name)
    unfinished, size = files.join(own, f".{uuid.uuid4().hex}"), 0
    try:
        with contextlib.closing(files.Writer(unfinished)) as writer:
            for block in part.blocks():
                writer.write(block.frames.data.data)
                size += len(block.frames.data)
        files.flush(unfinished)
        files.rename(unfinished, files.join(own, f"{size}.tfrecord"))
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(unfinished)
    return files.join(own, f"{size}.tfrecord")
