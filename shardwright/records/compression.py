"""Whole-file compression, as TensorFlow's readers expect it."""

from collections.abc import Iterable, Iterator
from typing import Any

from isal import isal_zlib

SUFFIXES = {"none": "", "gzip": ".gz", "zlib": ".deflate"}
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
# ISA-L's level 1 is about 15 times as fast as zlib's default, for files about 40% larger.
_LEVEL = 1


def compressor(compression: str) -> Any:
    """An object with `compress` and `flush`, or None for no compression."""
    if compression == "none":
        return None
    return isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, _WINDOW_BITS[compression])


def decompressed(chunks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    decompressor = isal_zlib.decompressobj(_WINDOW_BITS[compression])
    for chunk in chunks:
        yield decompressor.decompress(chunk)
    yield decompressor.flush()
