"""`schema.pbtxt`: the records as a TensorFlow Metadata schema.

It is written as text because the proto classes come only with TensorFlow's packages.
"""

import math

from shardwright.schemas.manifest import FeatureEntry, Manifest

_TYPES = {"int64_list": "INT", "float_list": "FLOAT", "bytes_list": "BYTES"}


def schema_text(manifest: Manifest) -> str:
    # In a packed record, the indices of several rows follow each other, so they are no sparse vector.
    sparse = manifest.sparse if manifest.rows_per_record == 1 else {}
    sizes = {entry.indices: entry.size for entry in sparse.values()}
    blocks = []
    for name, entry in manifest.features.items():
        domain = [f"int_domain {{ min: 0 max: {max(sizes[name], 1) - 1} }}"] if name in sizes else []
        lines = [f"type: {_TYPES[entry.stored_as]}", *_constraints(entry, manifest), *domain]
        blocks.append(_block("feature", name, lines))
        blocks += [_block("feature", key, ["type: INT"]) for key in entry.companions]
    for name, pair in sparse.items():
        parts = [f"index_feature {{ {_name(pair.indices)} }}", f"value_feature {{ {_name(pair.values)} }}"]
        blocks.append(_block("sparse_feature", name, [*parts, "is_sorted: true"]))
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


def _block(kind: str, name: str, lines: list[str]) -> str:
    return kind + " {\n" + "".join(f"  {line}\n" for line in (_name(name), *lines)) + "}\n"


def _name(name: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in name.encode()
    )
    return f'name: "{escaped}"'
