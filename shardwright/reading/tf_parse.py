"""Parses records with TensorFlow's own operations, so that it all runs in graph mode."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardwright.reading.schema import Schema
from shardwright.schemas.errors import ConfigError, quote
from shardwright.schemas.manifest import FeatureEntry
from shardwright.schemas.stored import PRESENT, levels

_DTYPES = {"int64_list": tf.int64, "float_list": tf.float32, "bytes_list": tf.string}


def feature_spec(schema: Schema) -> dict[str, Any]:
    if not schema.holds_examples:
        raise ConfigError(
            "these records are SparseExamples, which `tf.io.parse_example` can't parse. Use to_tf()"
        )
    spec = {
        name: _spec(name, entry, schema.packed)
        for name, entry in schema.features.items()
        if name not in schema.sequences
    }
    for entry in schema.features.values():
        spec |= {key: tf.io.RaggedFeature(tf.int64) for key in entry.companions if key.endswith(PRESENT)}
    for name, pair in () if schema.packed else schema.sparse.items():
        del spec[pair.indices]
        spec[name] = tf.io.SparseFeature(
            pair.indices, pair.values, spec.pop(pair.values).dtype, pair.size, True
        )
    return spec


def _spec(name: str, entry: FeatureEntry, packed: bool) -> Any:
    dtype, shape = _DTYPES[entry.stored_as], entry.shape or []
    if not packed and not entry.list_depth:
        default = _filled(shape, entry)
        return tf.io.FixedLenFeature(shape, dtype, default if entry.optional else None)
    partitions = [
        tf.io.RaggedFeature.RowLengths(level.key) for level in levels(entry.feature(name), packed)[:-1]
    ]
    return tf.io.RaggedFeature(dtype, partitions=partitions, row_splits_dtype=tf.int64)


def _fill(entry: FeatureEntry) -> Any:
    return (
        bytes(8)
        if entry.type == "float64"
        else {"int64_list": 0, "float_list": 0.0, "bytes_list": b""}[entry.stored_as]
    )


def _filled(shape: Sequence[int], entry: FeatureEntry) -> Any:
    return [_filled(shape[1:], entry)] * shape[0] if shape else _fill(entry)


class Parser:
    """`parse` gives dense and ragged tensors with a row each. `finish` makes of those what the user asked for."""

    def __init__(
        self,
        schema: Schema,
        features: Sequence[str] | None,
        label: str | None,
        weight: str | None,
        masks: bool,
    ) -> None:
        if weight and not label:
            raise ConfigError("a weight needs a label")
        self._schema, self._targets = schema, [name for name in (label, weight) if name]
        features = [features] if isinstance(features, str) else features
        if features is None:
            hidden = {*self._targets, *schema.choose(self._targets)}
            features = [name for name in (*schema.features, *schema.sparse) if name not in hidden]
        self._inputs, self._names = list(features), schema.choose([*features, *self._targets])
        if not self._names:
            raise ConfigError("there is no feature to parse")
        dense = [
            name for name in self._inputs if name in schema.features and not schema.features[name].list_depth
        ]
        self._masked = [name for name in dense if masks and schema.features[name].optional]
        for name in self._masked:
            if name + PRESENT in schema.features:
                raise ConfigError(
                    f"the mask of {quote(name)} would replace the feature {quote(name + PRESENT)}"
                )

    def parse(self, serialized: tf.Tensor) -> dict[str, Any]:
        schema = self._schema
        if not schema.holds_examples:
            return {
                name: tensor for name, tensor in _sparse_examples(serialized).items() if name in self._names
            }
        spec = {
            n: _spec(n, schema.features[n], schema.packed) for n in self._names if n not in schema.sequences
        }
        for name in self._masked:  # Only a ragged tensor shows which records lack the key.
            spec[name + PRESENT if schema.packed else name] = tf.io.RaggedFeature(
                tf.int64 if schema.packed else spec[name].dtype, row_splits_dtype=tf.int64
            )
        # Also for a SequenceExample's context, whose own parser refuses the way TFX writes a missing value.
        parsed = tf.io.parse_example(serialized, spec) if spec else {}
        if steps := [name for name in self._names if name in schema.sequences]:
            lists = {
                n: tf.io.RaggedFeature(_DTYPES[schema.features[n].stored_as], row_splits_dtype=tf.int64)
                for n in steps
            }
            parsed |= tf.io.parse_sequence_example(serialized, {}, lists)[1]

        for name in self._names:
            entry, tensor = schema.features[name], parsed[name]
            shape = entry.shape or []
            if schema.packed:
                tensor = tensor.values if entry.list_depth else tf.reshape(tensor.values, [-1, *shape])
                if name in self._masked:
                    parsed[name + PRESENT] = tf.not_equal(parsed[name + PRESENT].values, 0)
            elif name in self._masked:
                lengths, size = tensor.row_lengths(), math.prod(shape)
                parsed[name + PRESENT] = lengths > 0
                fits = tf.reduce_all(lengths * (lengths - size) == 0)
                with tf.control_dependencies(
                    [tf.debugging.Assert(fits, [f"expected {size} values in {name}"])]
                ):
                    tensor = tf.reshape(tensor.to_tensor(_fill(entry), shape=[None, size]), [-1, *shape])
            parsed[name] = tf.ragged.map_flat_values(_float64, tensor) if entry.type == "float64" else tensor
        return parsed

    def finish(self, parsed: dict[str, Any]) -> Any:
        def tensor(name: str) -> Any:
            if name in parsed:
                return parsed[name]
            pair = self._schema.sparse[name]
            indices = parsed[pair.indices]
            places = tf.stack([indices.value_rowids(), indices.values], axis=1)
            return tf.SparseTensor(places, parsed[pair.values].values, [indices.nrows(), pair.size])

        inputs = {name: tensor(name) for name in (*self._inputs, *(name + PRESENT for name in self._masked))}
        return (inputs, *map(tensor, self._targets)) if self._targets else inputs


def _float64(raw: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.io.decode_raw(raw, tf.float64, fixed_length=8), tf.shape(raw))


def _sparse_examples(serialized: tf.Tensor) -> dict[str, tf.Tensor]:
    from google.protobuf import descriptor_pb2

    types = {"row_index": "TYPE_INT32", "col_index": "TYPE_INT32", "value": "TYPE_FLOAT"}
    fields = [
        {"name": name, "number": n + 1, "type": type_, "label": "LABEL_OPTIONAL"}
        for n, (name, type_) in enumerate(types.items())
    ]
    file = {
        "name": "sparse_example.proto",
        "syntax": "proto3",
        "message_type": [{"name": "SparseExample", "field": fields}],
    }
    source = b"bytes://" + descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString()
    found = tf.io.decode_proto(
        serialized, "SparseExample", list(types), [tf.int64, tf.int64, tf.float32], source
    )
    return {name: tf.reshape(values, [-1]) for name, values in zip(types, found.values, strict=True)}
