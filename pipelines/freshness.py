"""Whether the published build is already what the config and its inputs would give."""

import hashlib
import json
from typing import Any

import shardwright
from shardwright.pipelines.inputs import Inputs
from shardwright.schemas.config import Config
from shardwright.schemas.manifest import Manifest
from shardwright.storage import files


def recorded_config(config: Config) -> dict[str, Any]:
    """The config as the manifest holds it. The runner's options are left out: they may hold secrets."""
    unused = {"shard_size_mb"} if config.output.num_shards else set()
    exclude: Any = {"runner": {"options"}, "output": unused}
    recorded = config.model_dump(by_alias=True, exclude_none=True, exclude=exclude, warnings=False)
    recorded["features"] = {
        name: {"type": spec.type, **spec.model_dump(by_alias=True, exclude_defaults=True)}
        for name, spec in config.features.items()
    }
    if "features" not in config.model_fields_set:  # For a sparse build, that is not the same as "*".
        del recorded["features"]
    return dict(json.loads(json.dumps(recorded, default=str), parse_constant=str))


def fingerprint(config: Config, inputs: Inputs) -> str:
    """A digest of all that the shards depend on."""
    recorded = recorded_config(config)
    del recorded["runner"], recorded["output"]["keep"]
    stamps = [(file.location, file.size, file.version) for file in inputs.files]
    facts = [shardwright.__version__, recorded, stamps, inputs.depends_on]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def is_up_to_date(output: str, published: Manifest, digest: str) -> bool:
    return published.fingerprint == digest and all(
        files.size_of(files.join(output, shard.path)) == shard.bytes
        for split in published.splits.values()
        for shard in split.shards
    )
