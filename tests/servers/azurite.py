"""Microsoft's emulator of Blob Storage, on loopback and without telemetry."""

import base64
import contextlib
import os
import re
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from azure.storage.blob import BlobServiceClient, generate_container_sas

from tests.servers.tools import installed

VERSION = "3.35.0"
ACCOUNT, OTHER_ACCOUNT = "devstoreaccount1", "otheraccount"


def new_key() -> str:
    return base64.b64encode(secrets.token_bytes(64)).decode()


@dataclass(frozen=True)
class Account:
    port: int
    name: str
    key: str

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self.name}"

    @property
    def connection_string(self) -> str:
        return f"AccountName={self.name};AccountKey={self.key};BlobEndpoint={self.endpoint}"

    def new_container(self, **options: Any) -> Any:
        """Azure's own client for it."""
        service = BlobServiceClient.from_connection_string(self.connection_string)
        return service.create_container(f"c{secrets.token_hex(5)}", **options)

    def sas(self, container: str, permission: str = "racwdl", hours: float = 1) -> str:
        expiry = datetime.now(UTC) + timedelta(hours=hours)
        return generate_container_sas(self.name, container, self.key, permission=permission, expiry=expiry)


@contextlib.contextmanager
def running(folder: Path | None = None) -> Iterator[dict[str, Account]]:
    """Keeps the blobs in `folder`, or else in memory."""
    options = ["--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts", "--no-package-lock"]
    home = installed(
        f"azurite-{VERSION}", "npm", lambda at: ["install", "--prefix", at, *options, f"azurite@{VERSION}"]
    )
    keys = {name: new_key() for name in (ACCOUNT, OTHER_ACCOUNT)}
    command = [
        str(home / "node_modules/.bin/azurite-blob"),
        "--blobHost",
        "127.0.0.1",
        "--blobPort",
        "0",
        "--silent",
    ]
    command += ["--skipApiVersionCheck", "--disableTelemetry"]
    command += ["--location", str(folder)] if folder else ["--inMemoryPersistence"]
    environment = os.environ | {"AZURITE_ACCOUNTS": ";".join(f"{name}:{key}" for name, key in keys.items())}
    with tempfile.TemporaryDirectory() as scratch, open(log := Path(scratch, "log"), "w") as stream:
        process = subprocess.Popen(command, cwd=scratch, env=environment, stdout=stream, stderr=stream)
        try:
            while not (found := re.search(r"listens on http://127.0.0.1:(\d+)\n", log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(f"Azurite did not start: {log.read_text()}")
                time.sleep(0.05)
            yield {name: Account(int(found[1]), name, key) for name, key in keys.items()}
        finally:
            process.kill()
            process.wait()
