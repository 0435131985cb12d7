"""A network with loopback alone, so that a real harness can reach nothing but the scripted model."""

import ctypes
import fcntl
import socket
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest

CLONE_NEWNET, GET_FLAGS, SET_FLAGS, UP_AND_RUNNING = 0x40000000, 0x8913, 0x8914, 0x41


@contextmanager
def loopback_only():
    """Moves this thread, and all that it starts, to a network of its own."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as before:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("making a network namespace takes root")
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
            yield
        finally:
            assert not libc.setns(before.fileno(), CLONE_NEWNET)


def interfaces_up():
    with socket.socket() as handle:
        flags = {n: fcntl.ioctl(handle, GET_FLAGS, struct.pack("16s24x", n.encode())) for _, n in socket.if_nameindex()}
    return [name for name, packed in flags.items() if struct.unpack_from("H", packed, 16)[0] & 1]
