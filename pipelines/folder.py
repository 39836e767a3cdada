"""The output folder: where a build is written, how it is published, and when it is removed."""

import contextlib
import pickle
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from typing import Any

from shardwright.schemas.errors import ConfigError, ShardwrightError, StorageError
from shardwright.schemas.manifest import MANIFEST_NAME, Manifest
from shardwright.schemas.tfmd import schema_text
from shardwright.storage import files
from shardwright.storage.datasets import DamagedManifestError, find_dataset
from shardwright.storage.listing import list_names

_BUILDS, _CURRENT, _PROTO = "builds", "current", "sparse_example.proto"
_BUILD_ID = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{6}")  # They sort by their starting time.


@dataclass(frozen=True)
class BuildFolder:
    """`OUTPUT/builds/ID`. No reader looks in it until it is published."""

    output: str
    id: str

    @classmethod
    def create(cls, output: str) -> "BuildFolder":
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")[:-3]
        folder = cls(output, f"{stamp}Z-{secrets.token_hex(3)}")
        files.make_folder(folder.location)
        return folder

    @property
    def location(self) -> str:
        return files.join(self.output, _BUILDS, self.id)

    @property
    def rejected(self) -> str:
        return files.join(self.location, "rejected")

    def shard_prefix(self, split: str) -> str:
        # TensorFlow opens shards lazily. With the ID in their names, a reader of `current` fails when a
        # new build is published, where it would otherwise go on with that build's records.
        return files.join(self.location, "data", split, f"part-{self.id}")

    def index_folder(self, split: str) -> str:
        return files.join(self.location, "index", split)

    def work_file(self, name: str) -> str:
        """For what passes between the launcher and the workers. It is gone before publishing."""
        return files.join(self.location, "work", name)

    def relative(self, location: str) -> str:
        return location.removeprefix(self.output + "/")

    def save_result(self, *result: Any) -> None:
        files.write_bytes(self.work_file("result"), pickle.dumps(result))

    def load_result(self) -> Any:
        return pickle.loads(files.read_bytes(self.work_file("result")))

    def start_pass(self) -> None:
        """Clears what an earlier pass wrote."""
        for name in ("data", "index", "rejected"):
            files.remove_folder(files.join(self.location, name))
        files.make_folder(self.work_file(""))

    def publish(self, manifest: Manifest) -> None:
        """Replacing `OUTPUT/manifest.json` is the one step that makes this the current build."""
        files.remove_folder(self.work_file(""))
        for shard in (shard for split in manifest.splits.values() for shard in split.shards):
            location = files.join(self.output, shard.path)
            if files.size_of(location) != shard.bytes:
                raise StorageError(f"{files.shown(location)}: is not as it was written. Build again")
            files.flush(location)
            if shard.index:
                files.flush(files.join(self.output, shard.index))
        if manifest.holds_examples:
            schema = "schema.pbtxt", schema_text(manifest).encode()
        else:
            schema = _PROTO, resources.files("shardwright.schemas").joinpath(_PROTO).read_bytes()
        for location, content in (
            (files.join(self.location, schema[0]), schema[1]),
            (files.join(self.location, MANIFEST_NAME), manifest.to_json()),
            (files.join(self.output, MANIFEST_NAME), manifest.to_json()),
        ):
            files.replace_bytes(location, content, self.location)

    def link_as_current(self) -> None:
        link, target = files.join(self.output, _CURRENT), f"{_BUILDS}/{self.id}"
        if files.is_local(self.output) and files.link_target(link) != target:
            files.replace_link(link, target, self.location)

    def discard(self) -> None:
        """Removes the build, unless it got as far as being published."""
        with contextlib.suppress(ShardwrightError):
            current = published_manifest(self.output)
            if current is None or current.build != self.id:
                files.remove_folder(self.location)


def check_output(output: str) -> None:
    files.check_writable(output)
    current = files.join(output, _CURRENT)
    if files.is_local(output) and files.size_of(current) is not None and files.link_target(current) is None:
        raise StorageError(
            f"{files.shown(current)}: is not Shardwright's link. Move it, or choose another output"
        )


def published_manifest(output: str) -> Manifest | None:
    """The current build's manifest. None if there is none, or if it is ours but can't be used."""
    location = files.join(output, MANIFEST_NAME)
    if files.size_of(location) is None:
        return None
    if b'"shardwright_version"' not in files.read_bytes(location) and not _build_ids(output):
        raise ConfigError(
            f"{files.shown(location)}: Shardwright did not write this. Choose another output path"
        )
    try:
        published = find_dataset(output)
    except DamagedManifestError:
        return None
    return published.manifest if published else None


def prune(output: str, current: str, keep: int) -> None:
    """Removes finished builds from before `current`, but for the newest. An unfinished one may be running."""
    older = [
        BuildFolder(output, name).location
        for name in _build_ids(output)
        if name < current and files.size_of(files.join(output, _BUILDS, name, MANIFEST_NAME)) is not None
    ]
    for location in older[: max(len(older) - (keep - 1), 0)]:
        files.remove_folder(location)


def _build_ids(output: str) -> list[str]:
    return [name for name in list_names(files.join(output, _BUILDS)) if _BUILD_ID.fullmatch(name)]
