"""Reading datasets back. Nothing here loads Beam, and only `to_tf.py` and `tf_parse.py` load TensorFlow."""
