"""Checks the broker's login, the daemon's health, and a frame's round trip, for `sidecar doctor`."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version

import msgspec

from sidecar.bus.client import LoginError, TrustError, connect
from sidecar.bus.login import Login
from sidecar.client import TIMEOUT_S, Health, NoDaemonError, health
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.protocol import wire
from sidecar.protocol.status import describe

WHERE_LOGIN_IS_SET = "in [broker] or, on a host that joined, with `sidecar install --url`"


def check_daemon(login: Login, *, embedded: bool) -> tuple[list[Finding], Health | None]:
    """Checks the broker and the daemon. Returns the findings, and the daemon's answer if there was one."""
    admitted = Finding("broker", "ok", f"{login.url} admits the login {login.username}")
    try:
        answer = health(login)
    except NoDaemonError as error:
        remedy = "Start the daemon, or restart it if it hangs. Check that it has this prefix, and the broker's ACL."
        return [admitted, Finding("daemon", "fail", str(error), remedy)], None
    except SidecarError as error:
        failure = Finding("broker", "fail", str(error), _remedy(error, embedded=embedded))
        return [failure, Finding("daemon", "skip", "it needs the broker")], None
    return [admitted, *_daemon_findings(answer)], answer


def _remedy(error: SidecarError, *, embedded: bool) -> str:
    if isinstance(error, LoginError) and embedded:
        return (
            "Restart the daemon. If the port is another daemon's, such as compose's, join that one with "
            "`sidecar install --url`, or set another [broker] port."
        )
    if isinstance(error, LoginError):
        return f"Give the right username and password file, {WHERE_LOGIN_IS_SET}."
    if isinstance(error, TrustError):  # its own text has the cause and the remedy
        return f"The URL and the CA file are set {WHERE_LOGIN_IS_SET}."
    if embedded:
        return "Start the daemon, which holds the broker: `sidecar run`, or for good `sidecar service install`."
    return f"Start the broker, or give its right URL, {WHERE_LOGIN_IS_SET}."


def _daemon_findings(answer: Health) -> Iterator[Finding]:
    status, own_version = answer.status, version("dsh-sidecar")
    state = ", ".join(filter(None, (f"version {status.version}", status.role, describe(status))))
    if answer.store_fault:
        yield Finding("daemon", "fail", answer.store_fault, "Mend that on the daemon's machine; on_failure applies.")
    elif status.suspended:
        yield Finding("daemon", "fail", state, "The daemon's log says why. Mend or remove the policy.")
    elif status.paused:
        yield Finding("daemon", "warn", state, "Run `sidecar resume` to guard again.")
    elif status.mode == "observe":
        yield Finding("daemon", "warn", state, 'Set mode = "enforce" to guard.')
    else:
        yield Finding("daemon", "ok", state)
    if answer.settings_error:
        detail = f"it runs on its last good settings: {answer.settings_error}"
        yield Finding("daemon", "fail", detail, "Correct the daemon's settings file; it reloads by itself.")
    for trouble in answer.troubles:
        yield Finding(trouble.check, trouble.status, trouble.detail, trouble.remedy)
    if status.version != own_version:
        detail = f"it is version {status.version}, and this command is {own_version}"
        yield Finding("daemon", "warn", detail, "Upgrade the older one, and restart the daemon.")


def check_round_trip(login: Login, deadline_ms: int) -> Finding:
    """Checks that a frame sent with the bridge's login is committed and answered in time."""
    try:
        reply, ms = asyncio.run(_send_frame(login))
    except TimeoutError:
        remedy = f"Have the broker's ACL let {login.username} write its events and read its replies."
        return Finding("round_trip", "fail", f"a frame got no reply within {TIMEOUT_S:.0f} seconds", remedy)
    except SidecarError as error:
        return Finding("round_trip", "fail", str(error), _remedy(error, embedded=False))
    if fault := reply.error or reply.refused:
        return Finding("round_trip", "fail", fault, "Mend that on the daemon's machine; its log has more.")
    detail = f"a frame sent with the bridge's login was committed and answered in {ms:.1f} ms"
    if ms > deadline_ms:
        return Finding(
            "round_trip", "warn", detail, f"If that is usual, raise [bridge] deadline_ms from {deadline_ms}."
        )
    return Finding("round_trip", "ok", detail)


async def _send_frame(login: Login) -> tuple[wire.Reply, float]:
    """Sends a frame, and returns the reply and the milliseconds that it took.

    The frame is committed like any other. It holds no event, since a policy's answer to one would go into the ledger.
    """
    topics, name = wire.Topics(login.prefix), f"{login.username}/doctor-{secrets.token_hex(6)}"
    replied: asyncio.Future[wire.Reply] = asyncio.get_running_loop().create_future()

    def receive(topic: str, payload: bytes) -> None:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, asyncio.InvalidStateError):
            replied.set_result(msgspec.json.decode(payload, type=wire.Reply))

    async with connect(login, receive) as bus:
        await bus.subscribe(topics.reply + name)
        async with asyncio.timeout(TIMEOUT_S):
            began = time.perf_counter()
            await bus.publish(topics.events + name, msgspec.json.encode(wire.Frame(seq=1)))
            return await replied, (time.perf_counter() - began) * 1000
