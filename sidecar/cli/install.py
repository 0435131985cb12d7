import argparse
import sys
from pathlib import Path

from sidecar.bus.login import Login, login_for, read_secret
from sidecar.errors import SidecarError
from sidecar.harnesses import default_harness
from sidecar.paths import Paths, locate
from sidecar.protocol import wire
from sidecar.settings import load
from sidecar.settings.bridge import bridge_settings
from sidecar.settings.checks import problems
from sidecar.settings.schema import Broker

JOIN_FLAGS = ("username", "password_file", "ca_file", "prefix")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The bridge goes into $DSH_HOME (default ~/.dsh) and serves every profile."
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--url", help="join the broker at mqtt://HOST:PORT or mqtts://HOST:PORT")
    where.add_argument("--local", action="store_true", help="leave a joined broker for the one in the settings")
    parser.add_argument("--username", metavar="NAME", help="with --url: this host's login (default: sidecar)")
    parser.add_argument("--password-file", metavar="FILE", help="with --url: holds its password; - is standard input")
    parser.add_argument("--ca-file", metavar="FILE", help="with --url: the certificates to trust, in PEM form")
    parser.add_argument("--prefix", help="with --url: the daemon's topic prefix (default: dsh)")


def run(options: argparse.Namespace) -> None:
    paths, harness = locate(options.config), default_harness()
    settings = load(paths)
    installed = harness.installed_login()
    if options.url:
        login, joined = _login_from_flags(options, paths), True
    elif given := [flag for flag in JOIN_FLAGS if getattr(options, flag)]:
        raise SidecarError(f"--{given[0].replace('_', '-')} needs --url")
    elif installed and installed.joined and not options.local:
        login, joined = installed
    else:
        login, joined = login_for(settings.broker, paths), False
    remote = _settings_of_daemon(login, harness.traits.name) if joined else None
    for line in harness.install(login, remote or bridge_settings(settings, harness.traits), joined=joined):
        print(line)
    if not joined:
        print("Start the daemon with `sidecar run`, or for good with `sidecar service install`.")


def _login_from_flags(options: argparse.Namespace, paths: Paths) -> Login:
    given = {key: value for key in ("url", "username", "prefix") if (value := getattr(options, key))}
    if faults := [f"--{fault}" for fault in problems(given, Broker)]:
        raise SidecarError("\n".join(faults))
    if options.ca_file and not options.url.startswith("mqtts:"):
        raise SidecarError("--ca-file needs an mqtts:// URL; mqtt:// is not encrypted")
    login = login_for(Broker(**given), paths)
    password = login.password
    if options.password_file:
        password = read_secret(Path("/dev/stdin" if options.password_file == "-" else options.password_file))
    ca = read_secret(Path(options.ca_file)) if options.ca_file else ""
    return Login(login.url, login.username, password, login.prefix, ca)


def _settings_of_daemon(login: Login, harness_name: str) -> wire.BridgeSettings | None:
    """What a joined daemon tells its bridges, or None if it is away. Only a refused login stops the install."""
    from sidecar.bus.client import BusError, LoginError
    from sidecar.client import health

    try:
        return health(login).status.settings
    except LoginError as error:
        raise SidecarError(f"{error}; check --username and --password-file. Nothing was installed.") from None
    except BusError as error:
        print(f"sidecar: warning: {error}. {harness_name} is unguarded until that changes.", file=sys.stderr)
        return None
