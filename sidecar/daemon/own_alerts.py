"""Builds the alerts that the daemon raises by itself, with no policy behind them."""

import msgspec

from sidecar.days import now_ms
from sidecar.engine.core import Judgement
from sidecar.protocol.recap import PromptDone
from sidecar.store.alerts import PendingAlert
from sidecar.store.decisions import Decision


def own_decision(policy: str, command: str, text: str, host: str, about: PromptDone | None = None) -> Decision:
    return Decision(
        at=now_ms(),
        host=host,
        harness=about.harness if about else "",
        session=about.session if about else "",
        turn=0,
        project=about.project if about else "",
        call_id=None,
        tool=None,
        policy=policy,
        command=command,
        text=text,
        figures={},
        settings=msgspec.Raw(b"{}"),
        status="recorded",
    )


def raising(alert: PendingAlert) -> Judgement:
    """Returns the judgement that stores an alert with its decision. The decision still needs its id."""
    judgement = Judgement()
    judgement.changes.decisions.append(alert.decision)
    judgement.changes.alerts.append(alert)
    return judgement
