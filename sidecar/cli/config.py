"""`sidecar config`: checks and prints the settings in force, or sets or removes one value in the file."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from sidecar.bus.login import Login
from sidecar.client import joined_login, tell
from sidecar.errors import SidecarError
from sidecar.harnesses import TRAITS
from sidecar.host.workspace.projects import project_of
from sidecar.paths import Paths, locate
from sidecar.person import require_person
from sidecar.settings import edits, load
from sidecar.settings.checks import show, without_secrets
from sidecar.settings.command_line import key_path
from sidecar.settings.keys import flatten
from sidecar.settings.reader import URL_VARIABLE
from sidecar.settings.schema import NEED_RESTART
from sidecar.settings.view import View, view_of
from sidecar.settings.writer import set_value, unset_value
from sidecar.store import Store
from sidecar.terminal import plain, print_json_lines

NAMED_OVERRIDES = 5


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Invalid settings are listed on standard error, and the exit status is 1."
    parser.add_argument(
        "action",
        nargs="?",
        choices=("set", "unset", "accept"),
        metavar="set|unset|accept",
        help="change one value in the file, go back to its default, or put in force an edit that waits for a person",
    )
    parser.add_argument("key", nargs="?", metavar="KEY", help="as budget.max_files")
    parser.add_argument(
        "value", nargs="?", metavar="VALUE", help="as in TOML; text needs no quotes, and a time may be 90s or 6h"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the settings in force as one JSON object")
    form.add_argument("--path", action="store_true", help="print only where the settings file belongs")
    form.add_argument(
        "--example",
        nargs="?",
        const="default",
        choices=("default", "strict"),
        help="print a commented file: every setting at its default, or the three plugins' harsher choices",
    )
    parser.add_argument("--project", metavar="DIR", help="apply the overrides, and say where each value came from")
    parser.add_argument("--host", metavar="LOGIN", help="the same for a host (default: this one)")
    parser.add_argument("--harness", choices=tuple(TRAITS), help="the same for a harness (default: dsh)")


def run_config(options: argparse.Namespace) -> None:
    paths = locate(options.config)
    if options.action == "accept":
        _accept(paths, options)
    elif options.action:
        _set(paths, options)
    elif options.example:
        sys.stdout.buffer.write((files("sidecar.settings") / "examples" / f"{options.example}.toml").read_bytes())
    elif options.path:
        print(paths.settings)
    elif not paths.named and (login := joined_login(paths)):  # a named file may be a pipe, good for one reading
        _show_team(paths, login, options)
    else:
        _show_own(paths, options)


def _show_own(paths: Paths, options: argparse.Namespace) -> None:
    settings = load(paths)
    zone = settings.zone()  # the daemon would not start without one
    state = "is valid" if paths.settings.exists() else "does not exist, so the defaults hold"
    notes = [f"{paths.settings} {state}.", f"The store is {Store.location_for(settings, paths)}. Days follow {zone}."]
    if settings.held:
        notes.append(
            f"The file's {', '.join(sorted(settings.held))} waits for `sidecar config accept`, and is not shown."
        )
    if os.environ.get(URL_VARIABLE):
        notes.append(f"The broker's url comes from {URL_VARIABLE}.")
    if options.project or options.host or options.harness:
        host, (harness, project) = options.host or settings.broker.username, _session(options, settings.broker.username)
        _print_view(view_of(settings, host, TRAITS[harness], project), notes, harness, project, as_json=options.json)
    elif options.json:
        print_json_lines([without_secrets(settings.in_force())])
    else:
        _print_file(notes, tomlkit.dumps(_without_unset(without_secrets(settings.in_force()))))


def _show_team(paths: Paths, login: Login, options: argparse.Namespace) -> None:
    if load(paths).sets_anything():
        print(plain(f"sidecar: {paths.settings} has no effect: this host has joined a team."), file=sys.stderr)
    harness, project = _session(options, login.username)
    answer = tell(options.config, "config", host=options.host or "", harness=harness, project=project)
    view = msgspec.convert(answer, View)
    notes = [f"This host has joined the daemon at {login.url}, whose file holds. Days follow {view.zone}."]
    if view.file_refused:
        notes.append("The daemon has refused that file's latest change; these are its last good settings.")
    _print_view(view, notes, harness, project, as_json=options.json)


def _session(options: argparse.Namespace, own_host: str) -> tuple[str, str]:
    """Returns the harness and the project that the flags name. Another host's folder is taken as it is typed."""
    harness, folder = options.harness or next(iter(TRAITS)), options.project or ""
    if not folder or options.host not in (None, own_host):
        return harness, folder
    if not Path(folder).expanduser().is_dir():
        print(plain(f"sidecar: {folder} is not a folder on this machine."), file=sys.stderr)
    return harness, project_of(Path(folder).expanduser())


def _print_view(view: View, notes: list[str], harness: str, project: str, *, as_json: bool) -> None:
    if as_json:
        session = {"host": view.host, "harness": harness, "project": project or None}
        print_json_lines([view.values | {"resolvedFor": session, "sources": view.sources}])
        return
    where = f"in {project}" if project else "in a project that no override names"
    notes = [*notes, f"For {harness} on the host {view.host}, {where}. A value with no comment is the default."]
    values = _without_unset(view.values)
    document = tomlkit.parse(tomlkit.dumps(values))
    for key, source in view.sources.items():
        name, _, inner = key.partition(".")
        table: Any = document[name] if inner else document
        if (inner or name) in table and not isinstance(table[inner or name], dict):
            table.item(inner or name).comment(f"from {plain(source)}")
    _print_file(notes, tomlkit.dumps(document))


def _print_file(notes: list[str], toml: str) -> None:
    print("".join(f"# {plain(note)}\n" for note in notes) + toml, end="")


def _without_unset(table: dict[str, Any]) -> dict[str, Any]:
    """Drops the keys whose value is None, which TOML cannot spell."""
    return {k: _without_unset(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None}


def _set(paths: Paths, options: argparse.Namespace) -> None:
    """Carries out `config set` and `config unset`."""
    if options.action == "unset" and (options.key is None or options.value is not None):
        raise SidecarError("give a key and no value, as in `sidecar config unset spend.max_usd_per_day`")
    if options.action == "set" and options.value is None:
        raise SidecarError(
            "give a key and a value, as in `sidecar config set spend.max_usd_per_day 10`. "
            "Leave out any $: the shell takes it for a variable"
        )
    if options.project or options.host or options.harness or options.json or options.path or options.example:
        takes = "a key and a value" if options.action == "set" else "a key"
        raise SidecarError(
            f"`config {options.action}` takes {takes} only. For one project or host, write an [[override]]"
        )
    path, login = key_path(options.key), None
    with suppress(SidecarError):  # this may be the very change that mends the file
        login = joined_login(paths)
    if login and path[0] != "broker":
        raise SidecarError(
            f"this host has joined the daemon at {login.url}, so {paths.settings} has no effect. "
            "Run this on the daemon's machine, or name its file with --config."
        )
    key = ".".join(path)

    def before_loosening(loosened: str) -> None:
        require_person(options.config, f"loosen {loosened}")

    if options.action == "set":
        value, settings = set_value(paths, options.key, options.value, before_loosening)
        print(plain(f"Set {key} = {show(value, key)} in {paths.settings}."))
    elif remaining := unset_value(paths, options.key, before_loosening):
        settings, default = remaining, flatten(remaining.in_force()).get(key)
        now = "" if default is None else f" It is {show(msgspec.to_builtins(default), key)} now, the default."
        print(plain(f"Took {key} out of {paths.settings}.{now}"))
    else:
        print(plain(f"{key} is not set in {paths.settings}."))
        return
    winners = [each.name for each in settings.overrides if key in each.values]
    for line in _caveats(key, winners):
        print(plain(line))


def _accept(paths: Paths, options: argparse.Namespace) -> None:
    if options.key:
        raise SidecarError("`config accept` takes no key. To drop one of the edits, take it out of the file first")
    require_person(options.config, "accept an edit of the settings")
    accepted = edits.accept(paths)
    with suppress(SidecarError):  # a daemon that is away finds them accepted at its start
        accepted |= tell(options.config, "accept_settings")
    for key, (old, new) in sorted(accepted.items()):
        print(plain(f"Accepted {key}: it was {old}, and is {new} now."))
    if not accepted:
        print("No edit of the settings is waiting.")


def _caveats(key: str, winners: list[str]) -> Iterator[str]:
    if key.partition(".")[0] in NEED_RESTART:
        yield "It holds once the daemon is restarted."
    if key == "broker.url" and os.environ.get(URL_VARIABLE):
        yield f"{URL_VARIABLE} is set, and still wins."
    for name in winners[:NAMED_OVERRIDES]:
        yield f"Where it matches, {name} still wins."
    if winners[NAMED_OVERRIDES:]:
        yield f"So do {len(winners) - NAMED_OVERRIDES} more."
