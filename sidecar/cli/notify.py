"""`sidecar notify`: says where alerts go, or sends a test alert to each receiver."""

import argparse
import asyncio
import socket

from policies import watch
from sidecar.client import joined_login
from sidecar.errors import SidecarError
from sidecar.paths import locate
from sidecar.receivers import Receiver, by_target, receivers_for
from sidecar.settings import load
from sidecar.terminal import plain

OFF = "No alerts are sent, since [notify] enabled is false."


def add_notify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--test", action="store_true", help="send a message to each URL, and say which took it")
    parser.epilog = "URLs are set under [notify], and never printed. With --test it exits with 1 if one fails."


def run_notify(options: argparse.Namespace) -> int:
    paths = locate(options.config)
    if login := joined_login(paths):
        raise SidecarError(f"this host has joined {login.url}, whose daemon sends the alerts; run this on its machine")
    notify = load(paths).table(watch.POLICY)
    receivers = receivers_for(notify, paths)
    if not receivers:
        example = "sidecar config set notify.urls ntfy://YOUR-TOPIC"
        print(f"No alerts are sent. Give one or more Apprise URLs, as in `{example}`." if notify.enabled else OFF)
        return int(options.test)
    if not options.test:
        print(f"Alerts go to {', '.join(receiver.name for receiver in receivers)}.\nOn: {', '.join(notify.on)}.")
        return 0
    receivers = by_target(receivers)
    causes = asyncio.run(send_test(receivers))
    for receiver, cause in zip(receivers, causes, strict=True):
        print(f"{receiver.name}: {f'FAILED: {cause}' if cause else 'sent'}")
    return int(any(causes))


async def send_test(receivers: list[Receiver]) -> list[str]:
    """Sends a test alert to each receiver. Returns why it failed for each, or an empty text."""
    body = f"Alerts from {plain(socket.gethostname())} will arrive here."
    return await asyncio.gather(*(receiver.send("dsh-sidecar: a test", body) for receiver in receivers))
