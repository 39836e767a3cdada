"""All that a build reads: the source's files, and what it takes from other datasets. No Arrow."""

from dataclasses import dataclass

from shardwright.pipelines.folder import published_manifest
from shardwright.schemas.config import PREVIOUS, Config
from shardwright.schemas.errors import ConfigError
from shardwright.schemas.manifest import MANIFEST_NAME, Manifest
from shardwright.storage import files
from shardwright.storage.listing import InputFile, list_inputs


@dataclass(frozen=True)
class Inputs:
    files: list[InputFile]
    vocabularies: tuple[str, Manifest] | None  # The dataset that `interactions.vocabulary_from` names.
    # By config key, a stamp of anything else that the shards depend on. A new stamp calls for a rebuild.
    depends_on: dict[str, str]


def find_inputs(config: Config) -> Inputs:
    source, output = config.source, config.output.path
    listed, reused = list_inputs(source.path, output, window=source.partitions), _vocabulary_source(config)
    # Building again from a dataset's own vocabularies would change nothing, so they don't count.
    stamps = {"interactions.vocabulary_from": reused[1].build} if reused and reused[0] != output else {}
    return Inputs(listed, reused, stamps)


def _vocabulary_source(config: Config) -> tuple[str, Manifest] | None:
    """The dataset that `vocabulary_from` names, and its manifest. `previous` starts with none."""
    wanted = config.interactions.vocabulary_from if config.interactions else None
    if wanted is None:
        return None
    dataset = config.output.path if wanted == PREVIOUS else wanted
    if wanted == PREVIOUS and files.size_of(files.join(dataset, MANIFEST_NAME)) is None:
        return None
    manifest = published_manifest(dataset)
    if not (manifest and manifest.interactions and manifest.interactions.vocabularies):
        raise ConfigError(
            f"interactions.vocabulary_from: {files.shown(dataset)} holds no dataset with vocabularies"
        )
    return dataset, manifest
