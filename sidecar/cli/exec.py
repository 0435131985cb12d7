"""`sidecar exec`: reads the flags of one capped job, runs it with `sidecar.job`, and prints how it ended."""

import argparse
import asyncio
import os
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sidecar.cli.values import count, duration, usd
from sidecar.encoding import encode_json
from sidecar.errors import SidecarError
from sidecar.harnesses import REGISTRY, adapters, listed
from sidecar.job.on_demand import SERVE_FLAG, end_with_last_job
from sidecar.job.runner import Job
from sidecar.paths import Paths, locate
from sidecar.person import require_person
from sidecar.settings import load, parse_value
from sidecar.settings.keys import flatten
from sidecar.settings.layers import JOB_CAP
from sidecar.settings.loosening import loosens
from sidecar.settings.overrides import dotted_values
from sidecar.terminal import plain

if TYPE_CHECKING:
    from sidecar.host.gateway.server import Server
    from sidecar.job.check import Check

MAX_ROUNDS = 5
CHECK_TIMEOUT = "20m"


def add_exec(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "sidecar exec [--max-usd X] [--check CMD [--max-rounds N] [--check-timeout DURATION]]\n"
        "                    [--set KEY=VALUE] [--summary FILE] [--config FILE] -- COMMAND ..."
    )
    parser.add_argument("--max-usd", type=usd, metavar="X", help="a cap on all of the command's sessions together")
    parser.add_argument(
        "--check",
        action="append",
        metavar="CMD",
        help="a shell command to run when the agent says that it is done; if it fails, the agent is sent back",
    )
    parser.add_argument("--max-rounds", type=count, metavar="N", help=f"how often it may fail (default: {MAX_ROUNDS})")
    parser.add_argument(
        "--check-timeout", type=duration, metavar="DURATION", help=f"the limit on each run (default: {CHECK_TIMEOUT})"
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="for this job alone, as budget.max_files=24"
    )
    parser.add_argument("--summary", type=Path, metavar="FILE", help="write the cost and the outcome there, as JSON")
    parser.add_argument(SERVE_FLAG, action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "argv", nargs=argparse.REMAINDER, metavar="COMMAND", help=listed(each.headless for each in REGISTRY)
    )
    parser.epilog = (
        "It needs no earlier install, and starts a daemon if none runs. It exits with 90 at a cap, 91 after a guard's "
        "stop or a budget denial, 92 if the reply is still cut off, 93 if any of it ran unguarded, 94 if its check "
        "never passed, and otherwise as the command did, but never with 0 if its last turn failed."
    )


def run_exec(options: argparse.Namespace) -> int | None:
    paths = locate(options.config)
    if options.serve_jobs:
        _serve(paths)
        return None
    command = options.argv[options.argv[:1] == ["--"] :]
    if not command:
        raise SidecarError('give a command, as in: sidecar exec --max-usd 2 -- dsh headless "fix the tests"')
    values = _job_settings(options, paths)
    if _loosens(values, paths):
        require_person(options.config, "start a job under looser limits")
    job = Job(paths, command, values, _check(options))
    if options.summary:
        _write(options.summary, b"")  # a file that cannot be written is better found before the money is spent
    ending = asyncio.run(job.run(_gateway))
    print(f"sidecar: {plain(ending.line())}", file=sys.stderr)
    if options.summary:
        _write(options.summary, encode_json(ending.fields()) + b"\n")
    return ending.cause()[0]


def _check(options: argparse.Namespace) -> "Check | None":
    if not options.check:
        if options.max_rounds or options.check_timeout:
            raise SidecarError('--max-rounds and --check-timeout need a check, such as --check "make test"')
        return None
    if len(options.check) > 1:
        raise SidecarError('give --check once, and join its commands, as in --check "make lint && make test"')
    if not options.check[0].strip():
        raise SidecarError("--check is empty, so it would always pass")
    from sidecar.job.check import Check  # it loads a server

    marks = [entry.shell_marks().session for entry in REGISTRY]
    timeout_ms = options.check_timeout or duration(CHECK_TIMEOUT)
    return Check(options.check[0], options.max_rounds or MAX_ROUNDS, timeout_ms, marks)


def _job_settings(options: argparse.Namespace, paths: Paths) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for given in options.set:
        key, equals, text = given.partition("=")
        if not equals:
            raise SidecarError(f"--set {given!r} is not KEY=VALUE, such as budget.max_files=24")
        values[key.strip()] = parse_value(key.strip(), text.strip(), load(paths))
    if options.max_usd:  # a `--set` of the same key wins, since the message at the cap names that
        values = {JOB_CAP: options.max_usd} | values
    return values


def _loosens(values: dict[str, Any], paths: Paths) -> bool:
    """Tells whether the job may be under looser limits than whoever starts it. A job within a job leaves its cap."""
    if paths.named or os.environ.get("SIDECAR_JOB"):
        return True
    settings = load(paths)
    layers = [flatten(settings.in_force()), *(each.values for each in settings.overrides)]
    return any(
        loosens(key, layer[key], new) for key, new in dotted_values(values).items() for layer in layers if key in layer
    )


def _write(file: Path, content: bytes) -> None:
    try:
        file.write_bytes(content)
    except OSError as error:
        raise SidecarError(f"{file}: cannot write it: {error.strerror}") from None


def _gateway(folder: Path) -> AbstractAsyncContextManager["Server"]:
    from sidecar.host.gateway.serving import serving

    return serving(folder, adapters)


def _serve(paths: Paths) -> None:
    import uvloop

    from sidecar.daemon.main import serve

    end_with_last_job(paths)
    uvloop.run(serve(paths))
