import argparse

from sidecar.paths import locate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Logs go to standard output. SIGTERM drains and exits; SIGHUP reloads the settings."


def run(options: argparse.Namespace) -> None:
    import uvloop

    from sidecar.daemon.main import serve

    uvloop.run(serve(locate(options.config)))
