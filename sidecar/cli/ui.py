"""`sidecar ui`: serves a page with the running agents, each prompt's changes and the spending, and opens it."""

import argparse
import asyncio
import os
import sys
import threading
import webbrowser

from sidecar.person import require_person
from sidecar.ui.access import Access
from sidecar.ui.server import DEFAULT_PORT, listen, serve


def _port(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 5 and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def add_ui(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, metavar="N", help=f"(default: {DEFAULT_PORT}, or else any free one)")
    parser.add_argument("--no-open", action="store_true", help="only print the address")
    parser.epilog = "It listens on 127.0.0.1 alone, until Ctrl-C. Whoever has the address can lift caps and undo work."


def run_ui(options: argparse.Namespace) -> None:
    require_person(options.config, "open the web page, which can lift caps and undo work")

    def announce(access: Access) -> None:
        print(access.address, flush=True)
        print("Keep this address to yourself: it holds the page's secret. Ctrl-C ends the page.", file=sys.stderr)
        if not options.no_open:
            os.environ.pop("TERM", None)  # or a text browser, which cannot show the page, would take the terminal
            threading.Thread(target=webbrowser.open, args=[access.single_use_address()], daemon=True).start()

    with listen(options.port) as listener:
        asyncio.run(serve(options.config, listener, announce))
