"""`sidecar stop`, `allow`, `pause`, `resume` and `forget`: the commands that steer a running daemon."""

import argparse
import shlex
from pathlib import Path

import msgspec

from policies.units import counted, span
from sidecar.cli.values import count, duration, session_id, usd
from sidecar.client import tell
from sidecar.days import DURATION_EXAMPLES
from sidecar.person import require_person
from sidecar.protocol import wire
from sidecar.protocol.status import describe
from sidecar.terminal import plain


def add_stop(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "session",
        nargs="?",
        type=session_id,
        metavar="SESSION",
        help="its id, or the start of it (default: the one that is running)",
    )
    which.add_argument("--all", action="store_true", help="every running session")
    parser.epilog = "A goal stops too. The session's next message or scheduled run starts afresh."


def run_stop(options: argparse.Namespace) -> None:
    session = options.session or ""
    if not (session or options.all):
        from sidecar.cli.session_choice import session_to_stop  # a named session is spared its imports

        if not (session := session_to_stop(options.config)):
            print("Nothing is running.")
            return
    stopped = tell(options.config, "stop", session=session, all=options.all)
    if not stopped["sessions"]:
        print("Nothing is running." if options.all else "That session is not running.")
        return
    subagents = f", with {counted(stopped['subagents'], 'subagent')}" if stopped["subagents"] else ""
    print(f"Stopping {plain(', '.join(stopped['sessions']))}{subagents}.")
    if late := stopped["at_next_question"]:
        print(f"{counted(late, 'session')} cannot be interrupted, and will stop at the next step or tool call.")


def add_allow(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "session",
        nargs="?",
        type=session_id,
        metavar="SESSION",
        help="its id, or the start of it (default: the one that needs it)",
    )
    parser.add_argument("--files", type=count, default=0, metavar="N", help="this many more files")
    parser.add_argument("--mutations", type=count, default=0, metavar="N", help="this many more mutations")
    parser.add_argument("--usd", type=usd, default=0, metavar="X", help="this many dollars past the caps")
    parser.epilog = (
        "The grant is for one prompt: the running one, whose held step it frees, or else your next message. With no "
        "amount it is one more change budget and, at a cap, one more prompt's cap or $1; it also lifts [quota]. "
        "It exits with 1 if a cap still holds the prompt."
    )


def run_allow(options: argparse.Namespace) -> int:
    require_person(options.config, "grant more files or money")
    amounts = {name: getattr(options, name) for name in ("files", "mutations", "usd")}
    if not (session := options.session):
        from sidecar.cli.session_choice import session_to_allow

        session = session_to_allow(options.config)
    granted = tell(options.config, "allow", session=session, or_next=True, **amounts)
    print(plain(granted["text"]))
    if not granted["running"]:
        print("Its turn has ended. To go on, send the session a new message.")
    return int(bool(granted["held_by"]))


def add_pause(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--for", dest="for_ms", type=duration, metavar="DURATION", help=f"such as {DURATION_EXAMPLES}")
    parser.add_argument(
        "--keep-caps",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="go on enforcing the spend caps, or lift them too",
    )
    parser.add_argument("--session", type=session_id, metavar="ID", help="only this session and its subagents")
    parser.epilog = (
        "The spend caps stay, unless you lift them too; crossing one then still raises an alert. "
        "Without --for it lasts until `sidecar resume`, across restarts."
    )


def run_pause(options: argparse.Namespace) -> None:
    require_person(options.config, "pause the guards")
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
    if options.keep_caps:
        print("To lift the spend caps too, pause again with --no-keep-caps.")


def add_resume(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", type=session_id, metavar="ID", help="end the pause of this session alone")
    parser.epilog = "It ends a pause at once. One that was given to a single session needs --session."


def run_resume(options: argparse.Namespace) -> None:
    status = msgspec.convert(tell(options.config, "resume", session=options.session or ""), wire.Status)
    if options.session:
        print("That session has no pause of its own now.")
    print(f"The daemon is {describe(status)}.")


def add_forget(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", type=Path, metavar="DIR", help="only those of the project in this folder")
    parser.epilog = "Each may then run in the foreground again. The ledger and the budgets stay as they are."


def run_forget(options: argparse.Namespace) -> None:
    require_person(options.config, "have the slow commands forgotten")
    folder: Path | None = options.project and options.project.expanduser()
    # A harness names a project by the path that it was given, which may or may not lead through a link.
    projects = {str(folder.absolute()), str(folder.resolve())} if folder else {None}
    count = sum(tell(options.config, "forget", project=project)["commands"] for project in projects)
    where = f" in {plain(str(folder.resolve()))}" if folder else ""
    print(f"Forgot {counted(count, 'slow command')}{where}." if count else f"No command is known as slow{where}.")
