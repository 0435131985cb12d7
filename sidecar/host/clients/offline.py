"""What the hook does when nobody answers it: applies `on_failure`, takes checkpoints, and leaves a note for later."""

import json
import os
import socket
import stat
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sidecar.host.clients.notes import Dialect, block, note_of, read_digest_key, recorder_request
    from sidecar.protocol.shell_text import for_disk

    dialect: Dialect
else:
    import dialect
    from notes import block, note_of, read_digest_key, recorder_request
    from shell_text import for_disk

MAX_MISSED_FILES = 20_000
HAND_OVER_S = 0.25
RECORDER_S = 120
NO_RECORDER = (
    "dsh-sidecar cannot take checkpoints, so `sidecar undo` will miss changes: its recorder did not answer. "
    "Run `sidecar setup` again."
)
NOT_RUNNING = "`sidecar run` is not running"
JOB_MARK = "job"
"""A file in the hook folder of a job's own hooks."""
DEFAULTS = {"on_failure": "allow", "exempt": [], "tools": {}}


def answer_offline(path: str, payload: bytes, cause: str, at_ns: int, harness: int, *, kept: bool) -> bytes:
    """Returns the answer to print. `kept` says that the gateway has the question, and will send it on by itself."""
    folder, hook = Path(path), json.loads(payload)
    settings = DEFAULTS | _read(folder / "settings.json") | _read(folder / "projects.json").get(hook.get("cwd"), {})
    pause = _read(folder / "pause.json")
    if pause and at_ns // 10**6 < (pause.get("until") or 2**53):
        settings |= pause.get("settings", {})
    note = note_of(dialect, hook, settings["tools"], at_ns // 10**6, read_digest_key(folder))
    if "command" in note:
        text = f"That did not work: {cause}. `sidecar diff` and `sidecar undo` work without it, in a terminal."
        tell_refusal(text)
        return json.dumps(block(text)).encode()
    event, denies = note["event"], settings["on_failure"] == "deny"
    denied = event == "PreToolUse" and denies and note["tool"] not in settings["exempt"]
    note |= {"pid": harness, "job": os.environ.get("SIDECAR_JOB", ""), "denied": denied, "kept": kept}
    note["began"] = note["at"]
    recorded = _record(folder, note, dialect.read_hook(hook).get("arguments"), settings, yields=cause != NOT_RUNNING)
    note["changes"] = recorded.get("changes", [])
    news = [text for text in recorded.get("tell", ()) if _is_news(folder, text, f"{note['thread']} checkpoints")]
    warning = ""
    if event in ("PreToolUse", "UserPromptSubmit"):
        effect = "Tool calls are denied" if denies else "Tool calls run unchecked"
        warning = f"dsh-sidecar is not guarding: {cause}. {effect} until it is back. `sidecar doctor` shows what to do."
    if not _leave(for_disk(note), folder, at_ns):
        warning = f"{warning} dsh-sidecar lost events: it cannot add to {folder / 'missed'}.".strip()
    if warning and _is_news(folder, f"{note['turn_id']} {warning}", note["thread"]):
        _tell_job(f"a question went unanswered: {cause}")
    else:
        warning = ""
    reason = (
        f"dsh-sidecar could not check this call ({cause}), and on_failure is deny. This call did not run. "
        "Tell the person, and wait."
    )
    shown = "\n".join(text for text in (*news, warning) if text and not tell(text))
    return json.dumps(dialect.answer_for(event, deny=reason if denied else "", notice=warning, show=shown)).encode()


def _record(
    folder: Path, note: dict[str, Any], arguments: Any, settings: dict[str, Any], *, yields: bool
) -> dict[str, Any]:
    """Runs the checkpoint recorder as a program, and returns its reply.

    With `yields` it runs at a low priority. The recorders of many sessions would keep a slow gateway from catching up.
    """
    if not (request := recorder_request(note, arguments, settings, folder.name)):
        return {}
    line = json.dumps(request | {"op": "cancel"} if note["denied"] else request, ensure_ascii=False)
    try:
        command = _read(folder / "recorder.json")["command"]
        os.nice(10 * yields)
        reply = subprocess.run(command, input=line.encode(errors="replace"), capture_output=True, timeout=RECORDER_S)
        return dict(json.loads(reply.stdout))
    except (OSError, ValueError, LookupError, subprocess.SubprocessError):
        return {"tell": [NO_RECORDER]}


def reduce(path: str, payload: bytes, at_ns: int) -> bytes:
    """Returns a payload's note, as JSON."""
    tools = _read(Path(path, "settings.json")).get("tools", {})
    return json.dumps(
        note_of(dialect, json.loads(payload), tools, at_ns // 10**6, read_digest_key(Path(path)))
    ).encode()


def tell(text: str) -> bool:
    """Shows the person a text before the hook has ended, and returns whether that could be done."""
    if dialect.is_headless(_harness_argv()) and _write_to_stderr(text):
        return True
    if line := dialect.progress(text):
        os.write(1, f"{json.dumps(line)}\n".encode())
    return bool(line)


def tell_refusal(text: str) -> None:
    """Shows why a prompt is kept from the model, in a run that would not."""
    if dialect.hides_refusals(_harness_argv()):
        _write_to_stderr(text)


def without_message(answer: bytes) -> bytes:
    """Takes out of an answer what it would show the person, who has been told already."""
    return json.dumps({name: value for name, value in json.loads(answer).items() if name != dialect.MESSAGE}).encode()


def _write_to_stderr(text: str) -> bool:
    """Writes to the harness's own stderr, which takes Linux's /proc."""
    streams = Path(f"/proc/{os.getppid()}/fd")
    with suppress(OSError):
        if stat.S_ISREG((streams / "2").stat().st_mode) and (streams / "2").samefile(streams / "1"):
            return False  # it would tear the output
        with os.fdopen(os.open(streams / "2", os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY), "wb") as stderr:
            stderr.write(f"{text}\n".encode())
        return True
    return False


def enter_job(path: str) -> bool:
    """Tells a job that its hooks run. Returns False for an installed hook in a run that has hooks of its own."""
    if not Path(path, JOB_MARK).exists():
        guarded = os.environ.get(f"SIDECAR_{Path(path).name.upper()}_JOB")
        argv = _harness_argv()
        return not guarded or bool(argv and not any(guarded in word for word in argv))
    with suppress(FileExistsError):
        Path(path, "loaded").touch(exist_ok=False)
        _tell_job("loaded")
    return True


def _harness_argv() -> list[str]:
    try:
        return os.fsdecode(Path(f"/proc/{os.getppid()}/cmdline").read_bytes()).split("\0")
    except OSError:
        return []


def _tell_job(line: str) -> None:
    if report := os.environ.get("SIDECAR_JOB_REPORT"):
        with suppress(OSError), Path(report).open("a") as file:
            file.write(f"{line}\n")


def _read(file: Path) -> dict[Any, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _leave(note: dict[str, Any], folder: Path, at_ns: int) -> bool:
    """Saves a note in `missed/`, whose names the gateway's `missed.py` describes, or else hands it to the gateway.

    A full disk mostly still has room for an empty file. That one has the turn marked as short, if the note is lost.
    """
    missed, content, orders = folder / "missed", json.dumps(note).encode(), []
    with suppress(OSError):
        missed.mkdir(mode=0o700, exist_ok=True)
        orders = [int(order) for file in missed.iterdir() if (order := file.name.partition("-")[0]).isdecimal()]
    name = f"{max(at_ns, max(orders, default=0) + 1)}-{os.getpid()}-{note['offset']}-{note['thread'].encode().hex()}"
    draft = missed / f"{name}.part"
    with suppress(OSError):
        if len(orders) < MAX_MISSED_FILES:
            draft.write_bytes(content)
            draft.rename(draft.with_suffix(".json"))
            return True
    with suppress(OSError):
        if len(orders) < 2 * MAX_MISSED_FILES:
            draft.write_bytes(b"")
    handed_over = _hand_over(folder, name, content)
    with suppress(OSError):
        draft.rename(draft.with_suffix(".lost"))
    return handed_over


def _hand_over(folder: Path, name: str, content: bytes) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(HAND_OVER_S)
        channel.connect(str(folder.with_name("socket")))
        head = f"POST /{folder.name}/missed/{name} HTTP/1.0\r\nContent-Length: {len(content)}\r\n\r\n"
        channel.sendall(head.encode() + content)
        return b" 200 " in channel.recv(64)
    return False


def _is_news(folder: Path, warning: str, thread: str) -> bool:
    """Whether this differs from the thread's last warning. One that names no turn repeats that of any turn."""
    file = folder / "sessions" / f"{thread.encode().hex()}.told"
    with suppress(OSError):
        if file.exists() and file.read_text().endswith(warning):
            return False
        file.parent.mkdir(mode=0o700, exist_ok=True)
        file.write_text(warning)
    return True
