"""The bytes of a TFRecord file: Example encoding, framing, checksums and compression."""
