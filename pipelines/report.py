"""How a build says what it is doing."""

import contextlib
import logging

_LOGGER = logging.getLogger("shardwright")


class Reporter:
    """Logs the notes and shows no progress. The command line has its own."""

    def note(self, text: str) -> None:
        _LOGGER.warning("%s", text)

    def inform(self, text: str) -> None:
        """Something that is no warning."""
        _LOGGER.info("%s", text)

    def loading_tensorflow(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def start_pass(self, source_bytes: int, purpose: str) -> None:
        """The input is about to be read from its start. `purpose` follows "reading 5 MB" in a sentence."""

    def progress(self, source_bytes: int, rows: int) -> None:
        """Called several times a second, with the totals of this pass."""
