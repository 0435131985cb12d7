"""One connection to the broker. The only module that knows aiomqtt."""

import asyncio
import math
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any

import aiomqtt

from sidecar.bus.login import Login
from sidecar.errors import SidecarError

KEEPALIVE_S = 10
TIMEOUT_S = 5
CATCH_UP_EVERY = 8
CATCH_UP_MESSAGES = 256
NOT_AUTHORISED = (4, 5, 134, 135)
"""MQTT 3.1.1's return codes, and the reason codes that paho turns them into."""

UNKNOWN_CA = "Give its CA as [broker] ca_file, or to `sidecar install --ca-file`"
CERTIFICATE_REMEDIES = dict.fromkeys((9, 10), "Check this host's clock, or renew the certificate") | dict.fromkeys(
    (62, 64), "Use a name that the certificate has, or have it issued for this one"
)
"""By OpenSSL's code."""

Receiver = Callable[[str, bytes], None]

_failed_at: dict[str, float] = {}


class BusError(SidecarError):
    pass


class LoginError(BusError):
    pass


class TrustError(BusError):
    """The broker's certificate was refused. The text has the cause and the remedy."""


class Connection:
    def __init__(self, client: aiomqtt.Client) -> None:
        self._client = client

    async def subscribe(self, *topics: str) -> None:
        granted = await self._client.subscribe([(topic, 0) for topic in topics])
        if any(getattr(code, "is_failure", False) for code in granted):
            raise LoginError(f"the broker refused a subscription to {', '.join(topics)}; check its ACL")

    def change_subscriptions(self, add: Iterable[str], remove: Iterable[str]) -> None:
        """Subscribes and unsubscribes. It waits for no acknowledgement, which a flooded broker may drop."""
        if added := [(topic, 0) for topic in add]:
            self._client._client.subscribe(added)
        if removed := list(remove):
            self._client._client.unsubscribe(removed)

    async def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Sends a message. A time limit would cost a task for each one, so it ends only with its `connect` block."""
        await self._client.publish(topic, payload, retain=retain, timeout=math.inf)

    async def lost(self) -> None:
        """Waits until the connection breaks, and then raises."""
        await anext(self._client.messages)  # no message is ever queued


@asynccontextmanager
async def connect(
    login: Login, receive: Receiver, will: tuple[str, bytes] | None = None, *, retain: bool = True
) -> AsyncIterator[Connection]:
    """Connects to the first address that answers. Those that have failed are tried last.

    `receive` is called from the socket's reader, and must neither wait nor raise. `retain` is for the will.
    """
    last_will = aiomqtt.Will(*will, retain=retain) if will else None
    errors: list[BusError] = []
    for node in sorted(login.each(), key=lambda node: _failed_at.get(node.url, 0)):
        connected = False
        try:
            async with _client_for(node, last_will) as client:
                connected = True
                _read_directly(client, receive)
                _write_at_once(client)
                yield Connection(client)
                return
        except aiomqtt.MqttError as error:
            _failed_at[node.url] = monotonic()
            errors.append(_explain(node, error))
            if connected:
                raise errors[-1] from error
    # A node that refuses says more than one that is away.
    raise next(
        (error for error in errors if type(error) is not BusError), BusError("; ".join(sorted(map(str, errors))))
    )


def _client_for(login: Login, will: aiomqtt.Will | None) -> aiomqtt.Client:
    return aiomqtt.Client(
        *login.address,
        username=login.username,
        password=login.password,
        # Whoever connects under a client's id throws that client off, so ids cannot be guessed.
        identifier=f"sidecar-{secrets.token_hex(7)}",
        will=will,
        keepalive=KEEPALIVE_S,
        timeout=TIMEOUT_S,
        tls_context=_tls(login) if login.tls else None,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )


def _explain(login: Login, error: aiomqtt.MqttError) -> BusError:
    code = getattr(error, "rc", None)
    if type(error).__name__ == "MqttConnectError" and getattr(code, "value", code) in NOT_AUTHORISED:
        return LoginError(f"the broker at {login.url} refused the login {login.username}")
    if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
        remedy = CERTIFICATE_REMEDIES.get(cause.verify_code, UNKNOWN_CA)
        reason = cause.verify_message.rstrip(".")
        return TrustError(f"the certificate of the broker at {login.url} is not trusted: {reason}. {remedy}")
    return BusError(f"no connection to the broker at {login.url}: {error.__cause__ or error}")


def _read_directly(client: aiomqtt.Client, receive: Receiver) -> None:
    """Passes messages from the socket to `receive`, past aiomqtt's queue.

    That queue is unbounded, costs a task for each message, and reads one in each turn of the event loop.
    A backlog would wait unseen in the socket, first come first served, so every few messages the socket is emptied.
    """
    paho, loop = client._client, asyncio.get_running_loop()
    received = 0

    def on_message(paho: Any, userdata: Any, message: Any) -> None:
        nonlocal received
        received += 1
        if received == CATCH_UP_EVERY:
            loop.call_soon(catch_up)
        receive(message.topic, message.payload)

    def catch_up() -> None:
        nonlocal received
        try:
            for _ in range(CATCH_UP_MESSAGES):
                before = received
                if paho.loop_read() or received == before:
                    break
        finally:
            received = 0

    paho.on_message = on_message


def _write_at_once(client: aiomqtt.Client) -> None:
    """Writes each message at once. aiomqtt waits until the socket is writable: three turns of the event loop."""
    paho = client._client
    when_writable, when_written = paho.on_socket_register_write, paho.on_publish

    def write(paho: Any, userdata: Any, sock: Any) -> None:
        paho.loop_write()
        # Only a message that has to wait needs the callback, whose arguments take longer to make than the write.
        paho.on_publish = when_written if (waits := paho.want_write()) else None
        if when_writable and waits and paho.socket():
            when_writable(paho, userdata, sock)

    paho.on_socket_register_write = write
    paho.disable_logger()


def _tls(login: Login) -> ssl.SSLContext:
    """Makes a TLS context that trusts what dsh's bridge does. Python's default is stricter about a CA's extensions."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if login.ca:
        try:
            context.load_verify_locations(cadata=login.ca)
        except (ssl.SSLError, TypeError, ValueError):
            raise SidecarError("the CA file holds no certificate in PEM form") from None
        return context
    for path in map(Path, login.ca_paths):
        with suppress(OSError):  # the handshake then says that the CA is unknown
            context.load_verify_locations(None if path.is_dir() else path, path if path.is_dir() else None)
    return context
