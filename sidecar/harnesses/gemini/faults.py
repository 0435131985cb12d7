"""Finds why a request has failed. No hook says so, but Gemini CLI leaves a report in the temporary folder."""

import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from sidecar.days import now_ms
from sidecar.host.gateway.command_hooks.faults import code_of, named_wait
from sidecar.host.gateway.command_hooks.saved import Failure

REPORTS = "gemini-client-error-Turn.run-sendMessageStream-*.json"
HEAD_BYTES = 4096
"""A report begins with the error's message, and goes on with the conversation."""

_MESSAGE = re.compile(r'"message": "((?:\\.|[^"\\])*)(?:",\s*"stack": "(\w+))?')
"""Finds the message and the error's class."""
_STATUS = re.compile(r'(?:code\\*": ?|status:? )([45]\d\d)\b')
_CODES = {
    "RATE_LIMIT": re.compile(r"RetryableQuotaError|exhausted|exceeded your current quota|retry in", re.I),
    "TRANSPORT": re.compile(r"fetch failed|ECONN|ETIMEDOUT|terminated|socket|Incomplete JSON segment"),
}


def reports_folder(pid: int) -> Path:
    """Returns what Node.js takes for the temporary folder in that process."""
    variables: dict[str, str] = {}
    with suppress(psutil.Error):
        variables = psutil.Process(pid).environ()
    return Path(next(filter(None, map(variables.get, ("TMPDIR", "TMP", "TEMP"))), "/tmp"))


def reported_failure(folder: Path, since: int) -> Failure | None:
    """Judges the latest of this user's reports since then. A report names no session."""
    with suppress(OSError):
        for report in sorted(folder.glob(REPORTS), reverse=True):
            status = report.lstat()
            if status.st_uid == os.getuid() and status.st_mtime * 1000 >= since and report.is_file():
                with report.open("rb") as file:
                    found = _MESSAGE.search(file.read(HEAD_BYTES).decode(errors="replace"))
                return judge(" ".join(found.groups("")) if found else "")
    return None


def judge(text: str) -> Failure:
    status = int(found[1]) if (found := _STATUS.search(text)) else 0
    code = code_of(text, status) or next((code for code, words in _CODES.items() if words.search(text)), "UNKNOWN")
    wait = named_wait(text.replace("retry in", "try again in"))
    return Failure(code, status, wait and now_ms() + wait)
