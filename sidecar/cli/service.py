"""`sidecar service`: installs, removes or checks the user service that keeps `sidecar run` going."""

import argparse
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress

from sidecar.bus.client import BusError
from sidecar.bus.login import Login, login_for
from sidecar.cli.run import team_login
from sidecar.client import client_login, health
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.host.gateway.hook_folder import gateway_answers, gateway_folder
from sidecar.os_service.manager import Launchd, ServiceManager, Systemd, launch_for
from sidecar.paths import Paths, locate, write_atomically
from sidecar.person import require_person
from sidecar.protocol.status import describe
from sidecar.settings import load
from sidecar.terminal import plain

START_S = 20


def add_service(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("install", "uninstall", "status"))
    parser.epilog = (
        "It uses systemd on Linux and launchd on macOS. Run `install` again after an upgrade, or a change of "
        "PATH, proxy or CA. "
        "`status` exits with 1 unless the service runs and the daemon answers."
    )


def run_service(options: argparse.Namespace) -> int | None:
    paths = locate(options.config)
    manager = find_manager()
    if options.action == "status":
        return _status(manager, paths)
    require_person(options.config, f"{options.action} the service")
    if manager is None:
        raise SidecarError("neither systemctl nor launchctl is on PATH; have your own supervisor start `sidecar run`")
    if options.action == "install":
        for line in install_service(manager, paths):
            print(line, flush=True)
    elif manager.file.exists():
        print(remove_service(manager))
        print("The settings and the store stay. So do the bridges, which `sidecar uninstall --all` removes.")
    else:
        print("The service is not installed.")
    return None


def find_manager() -> ServiceManager | None:
    return next((kind() for kind in (Launchd, Systemd) if shutil.which(kind.program[0])), None)


def gateway_runs(paths: Paths) -> bool:
    return gateway_answers(gateway_folder(paths))


def answers(paths: Paths) -> bool:
    """Tells whether what `sidecar run` would start is running: the daemon, or on a team's host the gateway."""
    return gateway_runs(paths) if team_login(paths) else bool(_daemon_state(login_for(load(paths).broker, paths)))


def remove_service(manager: ServiceManager) -> str:
    manager.remove()
    return f"Stopped the service and removed {manager.file}."


def install_service(manager: ServiceManager, paths: Paths) -> Iterator[str]:
    """Starts the service, and waits for its daemon or, on a team's host, its gateway. Yields what it has done."""
    launch = launch_for(paths)
    content, folder = manager.render(launch), gateway_folder(paths)
    login = None if team_login(paths) else login_for(load(paths).broker, paths)
    what, where = ("daemon", f"at {login.url}") if login else ("gateway", f"in {folder}")
    if not manager.running() and answers(paths):
        raise SidecarError(f"a {what} that is not this service already answers {where}; stop it first")
    write_atomically(manager.file, content)  # for its owner alone, since a proxy's URL may hold a password
    yield f"Wrote {manager.file}, with this shell's {', '.join(launch.environment) or 'settings'}."
    try:
        began, deadline = now_ms(), time.monotonic() + START_S
        manager.start()
        while not (state := _daemon_state(login, since=began) if login else gateway_answers(folder)):
            if time.monotonic() > deadline:
                raise SidecarError(f"the service is installed, but no {what} answers {where}")
            time.sleep(0.1)
    except SidecarError as error:
        raise SidecarError(f"{error}\nFor the {what}'s log: {manager.log_command}") from None
    if login:
        yield f"The daemon runs now and at every login, and is {state}."
    else:
        yield "This host has joined a team. Its gateway runs now and at every login."
    yield f"For its log: {manager.log_command}"


def _daemon_state(login: Login, since: int = 0) -> str:
    """Describes the daemon if one answers that started at `since` or later. Otherwise returns an empty text."""
    with suppress(BusError):
        if (status := health(login).status).since >= since:
            return plain(describe(status))
    return ""


def _status(manager: ServiceManager | None, paths: Paths) -> int:
    running = False
    if manager and manager.file.exists():
        running = manager.running()
        print(f"service  {'running' if running else 'not running'} ({manager.file})\nlog      {manager.log_command}")
    else:
        print("service  not installed; `sidecar service install` sets it up")
    try:
        answer = health(client_login(paths))
    except SidecarError as error:
        print(f"daemon   {plain(str(error))}")
        return 1
    print(f"daemon   {plain(describe(answer.status))} (version {plain(answer.status.version)})")
    for fault in filter(None, (answer.store_fault, answer.settings_error)):
        print(f"fault    {plain(fault)}")
    return int(not running or bool(answer.store_fault))
