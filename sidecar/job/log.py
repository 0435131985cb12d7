"""The log of the job's own process, which drains spools and may run a gateway. Standard output is the command's."""

import logging
import sys


def log_faults_to_stderr() -> None:
    """Call it before any code that logs. Until then structlog, which is slow to import, stays unloaded."""
    import structlog

    structlog.configure(
        processors=[structlog.processors.KeyValueRenderer(key_order=["event"]), lambda _, __, line: f"sidecar: {line}"],
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
