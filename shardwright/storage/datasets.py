"""Finds the manifest of a dataset, from its folder or from one of its shards."""

import functools
import json
import posixpath
import re
from dataclasses import dataclass

import pydantic

from shardwright.schemas.errors import ConfigError, DataError, PrunedBuildError, StorageError, quote
from shardwright.schemas.manifest import FORMAT_VERSION, MANIFEST_NAME, Manifest, Shard
from shardwright.storage import atomic, files

BUILD_ID = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{6}")  # They sort by their starting time.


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
    content = atomic.read(location)
    if content is None or (
        b'"format_version"' not in content and not files.info(files.join(folder, "builds"))
    ):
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
    if files.size_of(files.join(own, MANIFEST_NAME)) is not None or not files.info(
        files.join(folder, "data")
    ):
        return Published(own, manifest)
    return Published(
        files.join(posixpath.dirname(folder), files.link_target(folder) or folder)
        if files.is_local(folder)
        else folder,
        manifest,
    )


def find_build(location: str, build: str | None = None) -> Published | None:
    """As `find_dataset`, for whatever a user names. `build` picks one build of an output folder."""
    if build is not None and not BUILD_ID.fullmatch(build):
        raise ConfigError(f"{quote(build)} is not the ID of a build. `shardwright builds` lists them")
    folder = location if build is None else files.join(location, "builds", build)
    if files.is_local(folder) or files.size_of(folder) in (None, 0):  # A blob's SAS allows no look around it.
        if published := find_dataset(folder):
            return published
        check_not_pruned(folder)
    if build is not None:
        raise StorageError(f"{files.shown(location)}: has no finished build {build}")
    return None


def check_not_pruned(location: str) -> None:
    """For a location that turned out to be missing. A build that is being removed loses its manifest first."""
    found = re.match(rf"(.+)/builds/({BUILD_ID.pattern})(?=/|$)", location)
    if found and files.size_of(files.join(found[0], MANIFEST_NAME)) is None and find_dataset(found[1]):
        raise PrunedBuildError(
            f"{files.shown(found[1])}: the build {found[2]} has been pruned. To read the current one, open the "
            "dataset again. To keep builds for longer, raise output.keep or output.grace_hours"
        ) from None


def owner_of(shard: str) -> Published | None:
    """The build whose folder holds `shard`, at data/SPLIT/NAME."""
    folder, *inside = shard.rsplit("/", 3)
    ours = inside[:1] == ["data"] and len(inside) == 3 and BUILD_ID.search(inside[2])
    published = find_dataset(folder) if ours else None
    return published if published and published.shard_at(shard) else None
