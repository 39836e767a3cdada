"""A build from start to end: check, run, publish."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from shardwright.pipelines import freshness
from shardwright.pipelines.folder import (
    BuildFolder,
    check_output,
    prune,
    published_manifest,
)
from shardwright.pipelines.inputs import find_inputs
from shardwright.pipelines.report import Reporter
from shardwright.schemas.config import Config
from shardwright.schemas.config_file import ConfigLike, load_config
from shardwright.schemas.errors import ConfigError, StorageError
from shardwright.schemas.manifest import Manifest
from shardwright.storage import files


@dataclass(frozen=True)
class BuildResult:
    """The dataset at `path` after a build. `manifest` is its `manifest.json`."""

    status: Literal["built", "up_to_date"]
    path: str
    manifest: dict[str, Any] = field(repr=False)

    @property
    def files(self) -> dict[str, list[str]]:
        """Each split's shards, in order."""
        splits = self.manifest["splits"].items()
        return {
            name: [files.join(self.path, shard["path"]) for shard in split["shards"]]
            for name, split in splits
        }


def build(
    config: ConfigLike,
    *,
    overrides: Mapping[str, Any] | None = None,
    variables: Mapping[str, str] | None = None,
    workers: int | None = None,
    force: bool = False,
    beam_args: Sequence[str] = (),
) -> BuildResult:
    """Builds and publishes the dataset that `config` describes: a YAML or JSON file, or a dict.

    The keywords are the command line's `--set`, `--var`, `--workers`, `--force` and Beam options. Notes on
    the data go to the logger "shardwright". A failure raises a ShardwrightError and publishes nothing.
    """
    if workers is not None and workers < 1:
        raise ConfigError(f"workers: expected a whole number from 1, got {workers}")
    loaded = load_config(config, list((overrides or {}).items()), variables)
    return build_config(loaded, workers, force, beam_args, Reporter())


def build_config(
    config: Config, workers: int | None, force: bool, beam_args: Sequence[str], reporter: Reporter
) -> BuildResult:
    output = config.output.path
    inputs, published = find_inputs(config), published_manifest(output)
    digest = freshness.fingerprint(config, inputs)
    if published and not force and freshness.is_up_to_date(output, published, digest):
        BuildFolder(output, published.build).link_as_current()
        return _result("up_to_date", output, published)

    # These load Arrow and Numba, which the check above doesn't need.
    from shardwright.pipelines.job import run_job
    from shardwright.pipelines.passes import Job

    check_output(output)
    folder = BuildFolder.create(output)
    try:
        manifest = run_job(Job(folder, beam_args, workers, reporter), config, inputs, digest)
        folder.publish(manifest)
    except BaseException:
        folder.discard()
        raise
    try:
        folder.link_as_current()
        prune(output, folder.id, config.output.keep)
    except StorageError as error:  # The build is published, so this is no failure of it.
        reporter.note(str(error))
    return _result("built", output, manifest)


def _result(status: Literal["built", "up_to_date"], output: str, manifest: Manifest) -> BuildResult:
    return BuildResult(status, output, json.loads(manifest.to_json()))
