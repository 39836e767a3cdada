"""Compares `serving_fn` with the records."""

import numpy as np

import shardwright as sw


def assert_serves_the_records(built, raw):
    """`raw` is the same build without preprocessing. The function is called as it is, and from a SavedModel."""
    import tensorflow as tf

    dataset, source = sw.open_dataset(built.path), sw.open_dataset(raw.path)
    function = dataset.serving_fn(masks=True)
    tf.saved_model.save(function, "saved")
    loaded = tf.saved_model.load("saved")
    for name, split in dataset.items():
        inputs = next(
            iter(source[name].to_tf(len(split), features=list(raw.manifest["features"]), masks=True))
        )
        expected = next(iter(split.to_tf(len(split), masks=True)))
        for found in (function(inputs), loaded(inputs)):
            assert found.keys() == expected.keys()
            for key, tensor in expected.items():
                assert type(found[key]) is type(tensor), key
                parts = (tf.nest.flatten(each, expand_composites=True) for each in (found[key], tensor))
                for part, wanted in zip(*parts, strict=True):
                    np.testing.assert_array_equal(part.numpy(), wanted.numpy(), key, strict=True)
