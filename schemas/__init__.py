"""What data is: the config, feature types, the manifest and errors. No Beam, no TensorFlow."""
