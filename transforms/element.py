"""How large elements tell Beam their size."""

import pickle
from typing import Any

import apache_beam as beam


class SizedCoder(beam.coders.Coder):
    """Beam measures a sample of elements by encoding them. For megabytes of Arrow that doubles the work."""

    def encode(self, value: Any) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, value: Any) -> int:
        return int(
            value.frames.data.nbytes if hasattr(value, "frames") else value.table.get_total_buffer_size()
        )
