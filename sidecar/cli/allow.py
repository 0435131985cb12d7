import argparse

from sidecar.cli.values import count, session_id, usd
from sidecar.client import tell
from sidecar.terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", type=session_id, metavar="SESSION", help="its id, or the start of it")
    parser.add_argument("--files", type=count, default=0, metavar="N", help="this many more files")
    parser.add_argument("--mutations", type=count, default=0, metavar="N", help="this many more mutations")
    parser.add_argument("--usd", type=usd, default=0, metavar="X", help="this many dollars past the caps")
    parser.epilog = (
        "The grant is for one prompt: the running one, whose held step it frees, or else your next message. With no "
        "amount it is one more change budget and, at a cap, one more prompt's cap or $1. It exits with 1 if a cap "
        "still holds the prompt."
    )


def run(options: argparse.Namespace) -> int:
    amounts = {name: getattr(options, name) for name in ("files", "mutations", "usd")}
    granted = tell(options.config, "allow", session=options.session, or_next=True, **amounts)
    print(plain(granted["text"]))
    if not granted["running"]:
        print("Its turn has ended. To go on, send the session a new message.")
    return int(bool(granted["held_by"]))
