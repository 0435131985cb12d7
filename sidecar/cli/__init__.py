"""The `sidecar` command: parses the command line and runs the chosen subcommand.

A subcommand NAME is two functions: `add_NAME(parser)` adds its arguments, and `run_NAME(options)` may return an exit
status. They are in `NAME.py`, or in the module that `MODULES` gives. Only that one is imported, to keep start-up short.
"""

import argparse
import atexit
import gc
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from sidecar.errors import SidecarError

COMMANDS = {
    "setup": "guard every harness here, start the service and check it all",
    "run": "run the daemon",
    "install": "guard {harnesses}",
    "uninstall": "stop guarding one harness, or remove everything",
    "demo": "watch the guards work on a real dsh, with no key or network",
    "exec": "run one agent job under a cap, for CI",
    "night": "leave the agents overnight, under one total",
    "summary": "show what happened in the night, and what needs you",
    "status": "show the daemon, the caps and what is running now",
    "ui": "open a page with the running agents, their changes and the spending",
    "statusline": "print one line about the running prompt, for tmux or a shell prompt",
    "stop": "end a running turn and its subagents",
    "allow": "grant a prompt more files or money",
    "diff": "show what a prompt changed in your files",
    "undo": "take back what a prompt changed",
    "redo": "bring back what an undo replaced",
    "checkpoints": "list the prompts that can be undone, or delete their checkpoints",
    "notify": "show or try the alerts",
    "turns": "list the ledger's turns",
    "report": "sum up time, tokens, cost and denials",
    "decisions": "list what was denied, continued or stopped, and why",
    "advice": "show, accept, reject or undo the meter's advice",
    "pause": "stop guarding for a while; metering goes on",
    "resume": "guard again",
    "forget": "forget which commands are slow",
    "replay": "show what the policies would have done on a harness's own logs",
    "import": "fill the ledger from past logs, or take over from three dsh plugins",
    "doctor": "check the whole path from each harness to the store",
    "config": "check, show or set the settings",
    "store": "copy the store between SQLite and PostgreSQL",
    "service": "set up the daemon as a user service",
}
MODULES = {"import": "import_", "turns": "lists", "decisions": "lists", "summary": "night"}
MODULES |= dict.fromkeys(("stop", "allow", "pause", "resume", "forget"), "control")
MODULES |= dict.fromkeys(("diff", "redo"), "undo")
NEEDS = {"demo": "deepseek_harness"}
"""The help offers these commands only where the module is installed."""


def main(argv: list[str] | None = None) -> int:
    if sys.platform == "win32":
        print("sidecar: it runs on Linux and macOS. On Windows, install it and your agents in WSL.", file=sys.stderr)
        return 1
    gc.set_threshold(20_000)  # imports and batches of events make thousands of objects, and hardly any garbage cycles
    atexit.register(gc.freeze)  # or a sixth of a short command would go to collecting its modules
    options = _parse(sys.argv[1:] if argv is None else argv)
    try:
        status: int = options.run(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (SidecarError, OSError) as error:
        print(f"sidecar: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def _parse(argv: list[str]) -> argparse.Namespace:
    if argv == ["statusline"]:  # a shell prompt waits for it, and the full parser would take most of its time
        return argparse.Namespace(run=import_module("sidecar.cli.statusline").run_statusline, session=None)
    from sidecar.harnesses import TITLES, listed

    config = argparse.ArgumentParser(add_help=False, allow_abbrev=False, prog="sidecar")
    config.add_argument("--config", type=Path, metavar="FILE", default=argparse.SUPPRESS, help="the settings file")
    parser = argparse.ArgumentParser(
        prog="sidecar",
        description=f"Guards and meters {listed(TITLES.values(), 'and')} from one daemon.",
        parents=[config],
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    chosen = config.parse_known_args(argv)[1][:1]
    for name, words in COMMANDS.items():
        summary = words.format(harnesses=listed(TITLES.values()))
        if name in NEEDS and [name] != chosen and not find_spec(NEEDS[name]):
            continue
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", parents=[config]
        )
        if [name] == chosen:
            module = import_module(f"sidecar.cli.{MODULES.get(name, name)}")
            getattr(module, f"add_{name}")(command)
            command.set_defaults(run=getattr(module, f"run_{name}"))
    options, rest = parser.parse_known_args(argv or ["--help"], argparse.Namespace(config=None))
    if rest and "paths" in options and not any(word.startswith("-") for word in rest):
        options.paths = [*options.paths, *rest]  # in an older Python, a flag ends a list of positional arguments
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"dsh-sidecar {version('dsh-sidecar')}")
        parser.exit()
