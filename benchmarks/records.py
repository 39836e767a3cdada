"""Shows that the contestants wrote the same records, by reading them all with TensorFlow."""

import glob
import hashlib

import numpy as np

from benchmarks.click_log import INTEGERS, STRINGS


def click_log_digest(pattern: str) -> str:
    import tensorflow as tf

    spec = {name: tf.io.FixedLenFeature([], tf.int64, -1) for name in INTEGERS}
    spec |= {name: tf.io.FixedLenFeature([], tf.string, "") for name in STRINGS}

    def hashed(records: tf.Tensor) -> tf.Tensor:
        parsed = tf.io.parse_example(records, spec)
        hashes = [tf.strings.to_hash_bucket_fast(parsed[name], 2**62) for name in STRINGS]
        return tf.stack([parsed[name] for name in INTEGERS] + hashes, axis=1)

    digest = hashlib.sha256()
    for batch in tf.data.TFRecordDataset(sorted(glob.glob(pattern))).batch(8192).map(hashed, 2).prefetch(2):
        digest.update(batch.numpy().tobytes())
    return digest.hexdigest()


def ratings_digest(pattern: str) -> str:
    """Of each user's sorted ratings, in any order of users. Item indices differ between the programs."""
    import tensorflow as tf

    spec = {"row_id": tf.io.FixedLenFeature([], tf.int64), "value": tf.io.RaggedFeature(tf.float32)}
    users = {}
    for batch in tf.data.TFRecordDataset(glob.glob(pattern)).batch(1024):
        parsed = tf.io.parse_example(batch, spec)
        for user, values in zip(parsed["row_id"].numpy(), parsed["value"].numpy(), strict=True):
            users[user] = hashlib.sha256(np.sort(values).tobytes()).digest()
    return hashlib.sha256(b"".join(users[user] for user in sorted(users))).hexdigest()
