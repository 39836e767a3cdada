"""The `preprocessing_fn` of buckets.yaml."""

from typing import Any

import tensorflow as tf
import tensorflow_transform as tft


def preprocessing_fn(inputs: dict[str, Any]) -> dict[str, Any]:
    # Some rows lack a company or a tip, so those two are SparseTensors of shape [batch, 1].
    return {
        "miles_decile": tft.bucketize(inputs["miles"], num_buckets=10),
        "company": tft.compute_and_apply_vocabulary(inputs["company"], vocab_filename="company"),
        "tips": tf.sparse.to_dense(inputs["tips"])[:, 0],
    }
