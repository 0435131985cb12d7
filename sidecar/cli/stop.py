import argparse

from policies.units import counted
from sidecar.cli.values import session_id
from sidecar.client import tell
from sidecar.terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("session", nargs="?", type=session_id, metavar="SESSION", help="its id, or the start of it")
    which.add_argument("--all", action="store_true", help="every running session")
    parser.epilog = "A goal stops too. The session's next message or scheduled run starts afresh."


def run(options: argparse.Namespace) -> None:
    stopped = tell(options.config, "stop", session=options.session or "", all=options.all)
    if not stopped["sessions"]:
        print("Nothing is running." if options.all else "That session is not running.")
        return
    subagents = f", with {counted(stopped['subagents'], 'subagent')}" if stopped["subagents"] else ""
    print(f"Stopping {plain(', '.join(stopped['sessions']))}{subagents}.")
    if late := stopped["at_next_question"]:
        print(f"{counted(late, 'session')} cannot be interrupted, and will stop at the next step or tool call.")
