"""Lets a program end while TensorFlow's threads are still reading ahead through Python.

A thread that is inside Python when the interpreter shuts down never returns, and TensorFlow waits for it for ever.
"""

import atexit
import threading
import time
from collections.abc import Iterator
from typing import TypeVar

T = TypeVar("T")
_QUIET_SECONDS, _LONGEST_SECONDS = 0.3, 35


class _Readers:
    def __init__(self) -> None:
        self._inside: set[int] = set()
        self._last_seen, self._exiting = 0.0, False

    def guarded(self, items: Iterator[T]) -> Iterator[T]:
        """Once the program is ending, this fails and reads no more."""
        while True:
            self._inside.add(threading.get_ident())
            try:
                if self._exiting:
                    raise RuntimeError("the program is ending")
                item = next(items)
            except StopIteration:
                return
            finally:
                self._last_seen = time.monotonic()
                self._inside.discard(threading.get_ident())
            yield item

    def wait_until_quiet(self) -> None:
        self._exiting, started = True, time.monotonic()
        while self._last_seen or self._inside:
            time.sleep(_QUIET_SECONDS / 10)
            now = time.monotonic()
            if (
                now > max(self._last_seen, started) + _QUIET_SECONDS and not self._inside
            ) or now > started + _LONGEST_SECONDS:
                return


readers = _Readers()
atexit.register(readers.wait_until_quiet)
