"""What only a process of our own may do to start sooner."""

import gc
import sys
from typing import Any

# Extras of Beam's. It imports those that it finds, for connectors that no local build uses, and that takes a second.
_CLOUD_LIBRARIES = ("apitools", "azure", "boto3", "google.api_core", "google.auth", "google.cloud")


class _CloudHider:
    wanted = False

    def find_spec(self, name: str, *_: Any) -> None:
        beam = sys.modules.get("apache_beam")
        loading = beam and not hasattr(beam, "Pipeline") and "google.auth" not in sys.modules
        if self.wanted and loading and name in _CLOUD_LIBRARIES:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


_hider = _CloudHider()


def set_up() -> None:
    # The imports make a million objects, and collecting among them would cost most of a second.
    gc.set_threshold(2_000_000)
    sys.meta_path.insert(0, _hider)


def load_beam_without_connectors() -> None:
    """To Beam's own import, their libraries will seem not to be installed."""
    _hider.wanted = True
