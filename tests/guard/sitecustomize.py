"""Refuses every connection and name look-up that isn't loopback.

`conftest.py` puts this folder on PYTHONPATH, so it also holds in the processes that tests start.
"""

import ipaddress
import sys


class NetworkRefusedError(RuntimeError):
    """Not an OSError, so that no library mistakes it for a bad connection and tries again."""


def _is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "localhost")


def _audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if not _is_loopback(host):
        raise NetworkRefusedError(f"tests may only use loopback, not {host!r}")


sys.addaudithook(_audit)
