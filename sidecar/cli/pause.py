import argparse
import shlex

import msgspec

from policies.facts import DAY_MS
from policies.units import span
from sidecar.cli.values import session_id
from sidecar.client import tell
from sidecar.durations import EXAMPLES, parse_duration
from sidecar.protocol import wire
from sidecar.protocol.status import describe
from sidecar.terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--for", dest="for_ms", type=_duration, metavar="DURATION", help=f"such as {EXAMPLES}")
    parser.add_argument("--keep-caps", action="store_true", help="go on enforcing the spend caps")
    parser.add_argument("--session", type=session_id, metavar="ID", help="only this session and its subagents")
    parser.epilog = (
        "It lifts the spend caps too, unless you keep them; crossing one still raises an alert. "
        "Without --for it lasts until `sidecar resume`, across restarts."
    )


def run(options: argparse.Namespace) -> None:
    how = {"for_ms": options.for_ms, "keep_caps": options.keep_caps, "session": options.session or ""}
    status = msgspec.convert(tell(options.config, "pause", **how), wire.Status)
    if not options.session:
        print(f"The daemon is {describe(status)}.")
    else:
        name = plain(shlex.quote(options.session))
        until = f"for {span(options.for_ms)}" if options.for_ms else f"until `sidecar resume --session {name}`"
        print(
            f"That session is paused {until}; its spend caps {'still hold' if options.keep_caps else 'are lifted too'}."
        )
    if not options.keep_caps:
        print("To keep the caps, pause again with --keep-caps.")


def _duration(text: str) -> int:
    ms = parse_duration(text)
    if ms is None or not 1000 <= ms <= 366 * DAY_MS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration from 1s to 366d, such as {EXAMPLES}")
    return ms
