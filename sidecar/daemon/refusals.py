"""Tells the person that an agent tried to loosen a guard: in its session, in the decisions, and with an alert."""

from sidecar.daemon.runtime import Runtime
from sidecar.days import now_ms
from sidecar.engine import control
from sidecar.engine.core import Judgement
from sidecar.engine.sessions import Session
from sidecar.protocol.live import Trouble
from sidecar.settings import Settings

ACCEPT = "If that edit is yours, or you agree with it, run `sidecar config accept`. Otherwise take it out of the file."
NAMED = 5


async def tell_of_command(runtime: Runtime, session: Session, action: str) -> None:
    """Reports a refused command. Call it with the lock held."""
    text = f"dsh-sidecar refused a command: the agent tried to {action}, which only a person may do."
    await _tell(runtime, session, text, "Nothing has changed. If you agree with it, do that from your own terminal.")


async def tell_of_edit(runtime: Runtime, before: Settings) -> None:
    """Reports the edits that are held now, and were not under `before`. Call it with the lock held."""
    if keys := sorted(runtime.settings.held.keys() - before.held.keys()):
        session = await runtime.engine.session(runtime.settings.broker.username, runtime.settings.held[keys[0]])
        await _tell(runtime, session, f"dsh-sidecar: {_describe(keys)}. `sidecar doctor` says more.", ACCEPT)


def held_edits(settings: Settings) -> list[Trouble]:
    return [Trouble("settings", "warn", _describe(sorted(settings.held)), ACCEPT)] if settings.held else []


def _describe(keys: list[str]) -> str:
    names = ", ".join(keys[:NAMED]) + (" and more" if keys[NAMED:] else "")
    return f"an edit of the settings during an agent's tool call loosens {names}, so it waits for a person to accept it"


async def _tell(runtime: Runtime, session: Session, text: str, remedy: str) -> None:
    control.report_refusal(session, text, remedy, now_ms(), judgement := Judgement())
    await runtime.store.allot_ids(judgement.changes.decisions)
    await runtime.commit(judgement)
