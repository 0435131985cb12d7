"""One connection to the broker. The only module that knows aiomqtt."""

import asyncio
import math
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiomqtt

from sidecar.bus.login import Login
from sidecar.errors import SidecarError

KEEPALIVE_S = 15
TIMEOUT_S = 5
NOT_AUTHORISED = (4, 5, 134, 135)
"""MQTT 3.1.1's return codes, and the reason codes that paho turns them into."""

Receiver = Callable[[str, bytes], None]


class BusError(SidecarError):
    pass


class LoginError(BusError):
    pass


class Connection:
    def __init__(self, client: aiomqtt.Client) -> None:
        self._client = client

    async def subscribe(self, *topics: str) -> None:
        granted = await self._client.subscribe([(topic, 0) for topic in topics])
        if any(getattr(code, "is_failure", False) for code in granted):
            raise LoginError(f"the broker refused a subscription to {', '.join(topics)}; check its ACL")

    async def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Has no time limit, which would cost a task for each message. It ends when its `connect` block does."""
        await self._client.publish(topic, payload, retain=retain, timeout=math.inf)

    async def lost(self) -> None:
        """Raises when the connection breaks."""
        await anext(self._client.messages)  # no message is ever queued


@asynccontextmanager
async def connect(login: Login, receive: Receiver, will: tuple[str, bytes] | None = None) -> AsyncIterator[Connection]:
    """`receive` is called from the socket's reader, and must neither wait nor raise. The will is retained."""

    class Direct(asyncio.Queue[aiomqtt.Message]):
        """aiomqtt's own queue is unbounded, and its iterator spends a task on each message."""

        def put_nowait(self, message: aiomqtt.Message) -> None:
            receive(message.topic.value, message.payload)

    try:
        async with aiomqtt.Client(
            *login.address,
            username=login.username,
            password=login.password,
            # Whoever connects under a client's id throws that client off, so ids cannot be guessed.
            identifier=f"sidecar-{secrets.token_hex(7)}",
            queue_type=Direct,
            will=aiomqtt.Will(*will, retain=True) if will else None,
            keepalive=KEEPALIVE_S,
            timeout=TIMEOUT_S,
            tls_context=_tls(login) if login.tls else None,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        ) as client:
            _write_at_once(client)
            yield Connection(client)
    except aiomqtt.MqttError as error:
        code = getattr(error, "rc", None)
        if type(error).__name__ == "MqttConnectError" and getattr(code, "value", code) in NOT_AUTHORISED:
            raise LoginError(f"the broker at {login.url} refused the login {login.username}") from error
        raise BusError(f"no connection to the broker at {login.url}: {error.__cause__ or error}") from error


def _write_at_once(client: aiomqtt.Client) -> None:
    """aiomqtt waits to be told that the socket can take a message, which costs three turns of the event loop."""
    paho = client._client
    when_writable = paho.on_socket_register_write

    def write(paho: Any, userdata: Any, sock: Any) -> None:
        paho.loop_write()
        if when_writable and paho.want_write() and paho.socket():
            when_writable(paho, userdata, sock)

    paho.on_socket_register_write = write
    paho.disable_logger()


def _tls(login: Login) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cadata=login.ca or None)
    except (ssl.SSLError, TypeError, ValueError):
        raise SidecarError("the CA file holds no certificate in PEM form") from None
