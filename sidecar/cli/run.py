import argparse

from sidecar.paths import Paths, locate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It also runs the gateway for Claude Code and Codex, and on a host that has joined a team, only that. "
        "Logs go to standard output. SIGTERM drains and exits; SIGHUP reloads the settings."
    )


def run(options: argparse.Namespace) -> None:
    import uvloop

    from sidecar.cli.host_side import team_login

    paths = locate(options.config)
    uvloop.run(_gateway_alone(paths) if team_login(paths) else _daemon_and_gateway(paths))


async def _daemon_and_gateway(paths: Paths) -> None:
    from sidecar.cli.host_side import host_side
    from sidecar.client import client_login
    from sidecar.daemon.main import serve

    async with host_side(paths, client_login(paths), required=False):
        await serve(paths)


async def _gateway_alone(paths: Paths) -> None:
    import asyncio

    import structlog

    from sidecar import logs
    from sidecar.cli.host_side import host_side, stop_signal
    from sidecar.client import client_login
    from sidecar.daemon import sd_notify
    from sidecar.settings import load

    logs.configure(load(paths).log.level)
    log, login, stop = structlog.get_logger(), client_login(paths), asyncio.create_task(stop_signal().wait())
    async with host_side(paths, login, required=True):
        log.info("ready", role="gateway", broker=login.url)
        sd_notify.notify("READY=1")
        while not stop.done():
            sd_notify.notify("WATCHDOG=1")
            await asyncio.wait([stop], timeout=sd_notify.watchdog_interval())
        sd_notify.notify("STOPPING=1")
    log.info("stopped")
