"""Finds the manifest of a dataset, from its folder or from one of its shards."""

import functools
import json
import posixpath
from dataclasses import dataclass

import pydantic

from shardwright.schemas.errors import DataError, quote
from shardwright.schemas.manifest import FORMAT_VERSION, MANIFEST_NAME, Manifest, Shard
from shardwright.storage import files


class DamagedManifestError(DataError):
    pass


@dataclass(frozen=True)
class Published:
    """One build. `folder` is its own, so reading goes on there when a newer build is published."""

    folder: str
    manifest: Manifest

    def locate(self, path: str) -> str:
        """Where a path from the manifest is. One that leaves the build's folder is refused."""
        inside = path.removeprefix(f"builds/{self.manifest.build}/")
        if inside == path or inside.startswith("/") or ".." in inside.split("/"):
            raise DataError(
                f"{files.shown(self.folder)}: the manifest names {quote(path)}, outside the build"
            )
        return files.join(self.folder, inside)

    def shard_at(self, location: str) -> Shard | None:
        return self._by_name.get(tuple(location.split("/")[-2:]))

    @functools.cached_property
    def _by_name(self) -> dict[tuple[str, ...], Shard]:
        return {
            tuple(s.path.split("/")[-2:]): s for split in self.manifest.splits.values() for s in split.shards
        }


def find_dataset(folder: str) -> Published | None:
    """`folder` is an output folder, its `current`, or a build's own folder."""
    location = files.join(folder, MANIFEST_NAME)
    if files.size_of(location) is None:
        return None
    content = files.read_bytes(location)
    if b'"format_version"' not in content and files.size_of(files.join(folder, "builds")) is None:
        return None
    try:
        version = json.loads(content)["format_version"]
        if version > FORMAT_VERSION:
            raise DataError(
                f"{files.shown(folder)}: has format version {version}, and this release of Shardwright reads up to "
                f"{FORMAT_VERSION}. Upgrade Shardwright"
            )
        manifest = Manifest.model_validate_json(content)
    except (ValueError, KeyError, TypeError, pydantic.ValidationError):
        raise DamagedManifestError(
            f"{files.shown(location)}: the manifest is damaged. Build the dataset again"
        ) from None
    own = files.join(folder, "builds", manifest.build)
    if (
        files.size_of(files.join(own, MANIFEST_NAME)) is not None
        or files.size_of(files.join(folder, "data")) is None
    ):
        return Published(own, manifest)
    return Published(
        files.join(posixpath.dirname(folder), files.link_target(folder) or folder)
        if files.is_local(folder)
        else folder,
        manifest,
    )


def owner_of(shard: str) -> Published | None:
    """The build whose folder holds `shard`, at data/SPLIT/NAME."""
    folder, *inside = shard.rsplit("/", 3)
    published = find_dataset(folder) if inside[:1] == ["data"] and len(inside) == 3 else None
    return published if published and published.shard_at(shard) else None
