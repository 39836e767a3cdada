"""`schema.pbtxt`: the records as a TensorFlow Metadata schema.

It is written as text because the proto classes come only with TensorFlow's packages.
"""

import math

from shardwright.schemas.manifest import FeatureEntry, Manifest

_TYPES = {"int64_list": "INT", "float_list": "FLOAT", "bytes_list": "BYTES"}


def schema_text(manifest: Manifest) -> str:
    blocks = []
    for name, entry in manifest.features.items():
        blocks.append(_feature(name, _TYPES[entry.stored_as], _constraints(entry, manifest)))
        blocks += [_feature(key, "INT", []) for key in entry.companions]
    return "".join(blocks)


def _constraints(entry: FeatureEntry, manifest: Manifest) -> list[str]:
    """A feature gets a shape, and so parses as dense, only if every record has it at that size."""
    if manifest.rows_per_record > 1:
        return []
    always = [] if entry.statistics["missing"] else ["presence { min_fraction: 1 min_count: 1 }"]
    if entry.list_depth:
        return always
    shape = entry.shape or []
    if always:
        return [*always, "shape {" + "".join(f" dim {{ size: {size} }}" for size in shape) + " }"]
    return [f"value_count {{ min: {math.prod(shape)} max: {math.prod(shape)} }}"]


def _feature(name: str, type_name: str, constraints: list[str]) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in name.encode()
    )
    lines = [f'name: "{escaped}"', f"type: {type_name}", *constraints]
    return "feature {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
