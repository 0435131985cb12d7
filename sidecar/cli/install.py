"""`sidecar install`: puts the bridge into one harness."""

import argparse
import sys
from pathlib import Path

import msgspec

from sidecar.bus.login import InstalledLogin, Login, login_for, read_secret
from sidecar.cli.questions import answer_to, at_terminal
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES, REGISTRY, listed
from sidecar.harnesses.harness import Harness
from sidecar.harnesses.log_homes import note_log_home
from sidecar.host.gateway.hook_folder import gateway_answers, gateway_folder
from sidecar.paths import Paths, locate
from sidecar.person import require_person
from sidecar.protocol import wire
from sidecar.settings import load
from sidecar.settings.bridge import bridge_settings
from sidecar.settings.checks import problems
from sidecar.settings.schema import Broker

JOIN_FLAGS = ("username", "password_file", "ca_file", "prefix")


def add_install(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The bridge goes into {listed(each.home for each in REGISTRY)}."
    parser.add_argument("--harness", choices=HARNESSES, default="dsh", help="the one to guard (default: dsh)")
    parser.add_argument("--trust", action="store_true", help="have the harness trust the hooks, without asking")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--url", action="append", help="join the broker at mqtt://HOST:PORT or mqtts://HOST:PORT; repeat for a cluster"
    )
    where.add_argument("--local", action="store_true", help="leave a joined broker for the one in the settings")
    parser.add_argument("--username", metavar="NAME", help="with --url: this host's login (default: sidecar)")
    parser.add_argument("--password-file", metavar="FILE", help="with --url: holds its password; - is standard input")
    parser.add_argument("--ca-file", metavar="FILE", help="with --url: the certificates to trust, in PEM form")
    parser.add_argument("--prefix", help="with --url: the daemon's topic prefix (default: dsh)")


def run_install(options: argparse.Namespace) -> None:
    paths, harness = locate(options.config), HARNESSES[options.harness]()
    settings = load(paths)
    if options.url:
        wanted = InstalledLogin(_login_from_flags(options, paths), True)
    elif given := [flag for flag in JOIN_FLAGS if getattr(options, flag)]:
        raise SidecarError(f"--{given[0].replace('_', '-')} needs --url")
    elif options.local:
        wanted = InstalledLogin(login_for(settings.broker, paths), False)
    else:
        wanted = present_login(paths, harness)
    if (present := harness.installed_login()) and (present.login != wanted.login or paths.named):
        require_person(options.config, f"move {harness.title} to another daemon or other settings")
    for line in install_bridge(paths, harness, wanted):
        print(line)
    if line := get_consent(harness, given=options.trust):
        print(line)
    if not (gateway_answers(gateway_folder(paths)) if harness.through_gateway else wanted.joined):
        what = "gateway" if wanted.joined else "daemon"
        print(f"Start the {what} with `sidecar run`, or for good with `sidecar service install`.")
    for name, make in HARNESSES.items():
        if (other := make()).home.is_dir() and not other.installed_login():
            print(f"{other.title} is here too. To guard it: sidecar install --harness {name}")


def present_login(paths: Paths, harness: Harness) -> InstalledLogin:
    """Returns the team login that the harness has, or else the settings' own. A new harness joins the others' team."""
    others = (make().installed_login() for make in HARNESSES.values())
    installed = harness.installed_login() or next((each for each in others if each and each.joined), None)
    return installed if installed and installed.joined else InstalledLogin(login_for(load(paths).broker, paths), False)


def install_bridge(paths: Paths, harness: Harness, wanted: InstalledLogin) -> list[str]:
    """Installs or upgrades a harness's bridge, and returns the lines that tell the person so."""
    login, joined = wanted
    remote = _settings_of_daemon(login, harness.traits.name) if joined else None
    lines = harness.install(login, remote or bridge_settings(load(paths), harness.traits), joined=joined)
    note_log_home(paths, harness.traits.name, harness.log_reader().home, read=not joined)
    return lines


def get_consent(harness: Harness, *, given: bool) -> str:
    """Records the consent that a bridge needs, asking unless it is `given`. Returns the outcome, if it needed any."""
    if not (question := harness.consent_needed()):
        return ""
    if given or (at_terminal() and (answer_to(f"{question} [y/N]") or "").lower() in ("y", "yes")):
        harness.record_consent()
        return f"{harness.title} trusts the hooks."
    return (
        f"{harness.title} is unguarded until you trust the hooks: run this again with --trust, "
        "or say yes when its terminal asks."
    )


def _login_from_flags(options: argparse.Namespace, paths: Paths) -> Login:
    urls = [url.strip() for each in options.url for url in each.split(",")]
    given = {key: value for key in ("username", "prefix") if (value := getattr(options, key))}
    given["url"] = urls[0] if len(urls) == 1 else urls
    if faults := [f"--{fault}" for fault in problems(given, Broker)]:
        raise SidecarError("\n".join(faults))
    if options.ca_file and not all(url.startswith("mqtts:") for url in urls):
        raise SidecarError("--ca-file needs an mqtts:// URL; mqtt:// is not encrypted")
    login = login_for(msgspec.convert(given, Broker), paths)
    password = login.password
    if options.password_file:
        password = read_secret(Path("/dev/stdin" if options.password_file == "-" else options.password_file))
    ca = read_secret(Path(options.ca_file)) if options.ca_file else ""
    return Login(login.url, login.username, password, login.prefix, ca)


def _settings_of_daemon(login: Login, harness_name: str) -> wire.BridgeSettings | None:
    """Asks a team's daemon for the bridge's settings. Returns None if it is away, and raises at a refused login."""
    from sidecar.bus.client import BusError, LoginError
    from sidecar.client import health

    try:
        status = health(login).status
        return status.harnesses.get(harness_name) if harness_name != next(iter(HARNESSES)) else status.settings
    except LoginError as error:
        raise SidecarError(f"{error}; check --username and --password-file. Nothing was installed.") from None
    except BusError as error:
        print(f"sidecar: warning: {error}. {harness_name} is unguarded until that changes.", file=sys.stderr)
        return None
