from collections.abc import Sequence

from shardwright.schemas.config import Config


def check_runner(config: Config, flags: Sequence[str]) -> None:
    pass
