"""Python environments that hold only what a user's would."""

import sys
import venv
from importlib import metadata

from packaging.requirements import Requirement

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def base_dependencies():
    """What `pip install shardwright` brings, with no extra."""
    found, pending = {}, [Requirement("shardwright")]
    while pending:
        wanted = pending.pop()
        distribution = metadata.distribution(wanted.name)
        assert wanted.specifier.contains(distribution.version), f"requirements.txt is outside {wanted}"
        if (key := (distribution.name, frozenset(wanted.extras))) not in found:
            found[key] = distribution
            for needed in map(Requirement, distribution.requires or ()):
                if not needed.marker or any(
                    needed.marker.evaluate({"extra": e}) for e in ("", *wanted.extras)
                ):
                    pending.append(needed)
    return {name: distribution for (name, _), distribution in found.items() if name != "shardwright"}.values()


def environment_without_tensorflow(folder):
    """Links in the base dependencies alone, since tests download nothing."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for distribution in base_dependencies():
        for file in distribution.files:
            if file.parts[0] != ".." and not (site / file).exists() and file.locate().exists():
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                (site / file).symlink_to(file.locate())
    return site
