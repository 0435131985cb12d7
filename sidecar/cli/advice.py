"""`sidecar advice`: shows the meter's advice on the latest turn, or accepts, rejects or undoes it."""

import argparse
from dataclasses import replace
from typing import Any, get_args

import msgspec

from policies.facts import AdviceKind
from sidecar.cli.values import filled, utf8
from sidecar.client import tell
from sidecar.errors import SidecarError
from sidecar.paths import locate
from sidecar.person import require_person
from sidecar.reports.advice import advice_lines, answer_fields, describe, in_force, latest_turn, print_advice
from sidecar.reports.history import History, open_own_history
from sidecar.reports.remarks import print_remarks
from sidecar.reports.selection import find_session
from sidecar.reports.words import say
from sidecar.store.advice import AdviceAnswer, Verb
from sidecar.terminal import plain, print_json_lines

KINDS = get_args(AdviceKind)


def add_advice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("verb", nargs="?", default="show", choices=("show", *get_args(Verb)), help="default: show")
    parser.add_argument(
        "kind",
        nargs="?",
        choices=KINDS,
        metavar="KIND",
        help=f"{', '.join(KINDS)}; by default the latest turn's, and for undo the latest answer's",
    )
    parser.add_argument("--note", type=utf8, default="", metavar="TEXT", help="kept with the answer")
    parser.add_argument("--session", type=filled, metavar="ID", help="take this session's latest turn")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.epilog = "Accepting tightens a guard for 24 hours, in every session. Rejecting mutes a kind for seven days."


def run_advice(options: argparse.Namespace) -> None:
    with open_own_history(locate(options.config)) as history:
        if options.session:
            history.selection = replace(history.selection, sessions=(find_session(history.source, options.session),))
        if options.verb != "show":
            _answer(history, options)
        elif options.kind or options.note:
            raise SidecarError("a kind and --note go with accept, reject or undo")
        elif options.json:
            print_json_lines(advice_lines(history))
        else:
            print_advice(history)
        print_remarks(history.warnings(), aside=options.json)


def _answer(history: History, options: argparse.Namespace) -> None:
    if options.verb != "accept":
        require_person(options.config, f"{options.verb} advice")
    given = tell(options.config, "advise", decision=options.verb, note=options.note, **_subject(history, options))
    answer = msgspec.convert(given, AdviceAnswer)
    if options.json:
        print_json_lines([answer_fields(answer)])
        return
    say(describe(answer, history.zone))
    if answer.decision != "undo":
        say(f"`sidecar advice undo {answer.kind}` takes that back.")


def _subject(history: History, options: argparse.Namespace) -> dict[str, Any]:
    """Returns the kind of advice that is answered, and the turn that gave it if that is known."""
    if options.verb == "undo":
        kinds = [options.kind] if options.kind else [answer.kind for answer in in_force(history)]
        if not kinds:
            raise SidecarError("there is nothing to undo: no advice is accepted or muted")
        return {"kind": kinds[-1]}
    turn = latest_turn(history)
    if turn and options.kind in (None, turn.advice_kind):
        return {"kind": turn.advice_kind, "session": turn.session, "turn": turn.turn}
    if options.session and not turn:
        raise SidecarError(plain(history.why_empty("turns")))
    if not options.kind:
        raise SidecarError(f"no turn has given advice yet; name a kind, as in `sidecar advice {options.verb} tool`")
    return {"kind": options.kind}
