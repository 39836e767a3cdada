"""Paths and URLs as users give them."""

import os
import re

from shardwright.schemas.errors import ConfigError


def without_secrets(text: str) -> str:
    """For a message that may repeat a URL or a connection string."""
    return re.sub(r"(?i)\b(sig|AccountKey|X-Amz-Signature|X-Goog-Signature)=[^&;\s\"']+", r"\1=***", text)


def absolute(location: str, folder: str) -> str:
    location = location.removeprefix("file://")
    if "://" not in location:
        return os.path.abspath(os.path.join(folder, os.path.expanduser(location)))
    if re.search(r"\?.*=|://[^/]*:[^/]*@", location):
        raise ConfigError(
            "a URL holds a query or a password, which would end up in logs and in the manifest. "
            "Give credentials through the environment"
        )
    return location.rstrip("/")
