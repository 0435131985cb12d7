"""Reserves loopback ports for throwaway servers that must be told their port before they start.

A port that the system picks is in its ephemeral range, where any outgoing connection may take it before the server
does. These lie below that range. Each is reserved by holding the UDP port of the same number: one process on the
machine can hold it, it leaves the TCP port free, and it ends with the process.
"""

import random
import socket
from collections import deque

from sidecar.errors import SidecarError

PORTS = range(20_000, 30_000)
"""Ephemeral ports start at 32768 on Linux and at 49152 on macOS."""
MAX_RESERVED = 128
"""Each reservation holds a file descriptor, so a process keeps only its latest."""

_reserved: deque[socket.socket] = deque()


def free_port(ports: range = PORTS) -> int:
    """Returns a TCP port that nothing uses, and that this function gives to no other caller in any process."""
    for port in random.SystemRandom().sample(ports, len(ports)):
        if _reserve(port):
            return port
    raise SidecarError(f"no port from {ports[0]} to {ports[-1]} is free")


def _reserve(port: int) -> bool:
    reservation = socket.socket(type=socket.SOCK_DGRAM)
    try:
        reservation.bind(("127.0.0.1", port))
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
    except OSError:
        reservation.close()
        return False
    _reserved.append(reservation)
    if len(_reserved) > MAX_RESERVED:
        _reserved.popleft().close()
    return True
