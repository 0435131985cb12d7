"""The private names of amqtt and aiomqtt that sidecar/bus relies on. A renamed method would leave our override idle."""

import ast
import asyncio
import inspect

import aiomqtt
import pytest
from amqtt.adapters import StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from paho.mqtt.client import Client as PahoClient

from sidecar.bus import client, embedded

BROKER_METHODS = {
    "_client_connected": ["listener_name", "reader", "writer"],
    "_delete_session": ["client_id"],
    "_get_handler": ["session"],
    "_handle_client_session": ["reader", "writer", "client_session", "handler", "server", "listener_name"],
    "_matches": ["topic", "a_filter"],
    "_publish_retained_messages_for_subscription": ["subscription", "session"],
}
BROKER_FIELDS = {"_sessions", "_subscriptions"}


@pytest.mark.parametrize(("name", "parameters"), BROKER_METHODS.items())
def test_amqtt_has_each_method_that_we_call_or_override(name, parameters):
    assert list(inspect.signature(getattr(Broker, name)).parameters) == ["self", *parameters]


def test_amqtt_has_each_field_that_we_use():
    async def check():
        broker = Broker({"listeners": {"default": {"type": "tcp", "bind": "127.0.0.1:0"}}, "plugins": {}})
        for name in BROKER_FIELDS:
            assert getattr(broker, name) == {}
        assert BrokerProtocolHandler(broker.plugins_manager).writer is None

    asyncio.run(check())
    assert inspect.iscoroutinefunction(BrokerProtocolHandler.handle_publish)
    stream = object()
    assert StreamWriterAdapter(stream)._writer is stream


def test_aiomqtt_keeps_a_paho_client_with_the_callbacks_that_we_replace():
    async def check():
        paho = aiomqtt.Client("127.0.0.1")._client
        assert isinstance(paho, PahoClient)
        assert callable(paho.on_message)
        assert callable(paho.on_socket_register_write)

    asyncio.run(check())


def test_aiomqtt_has_the_error_that_we_know_by_name():
    assert issubclass(aiomqtt.exceptions.MqttConnectError, aiomqtt.MqttError)


@pytest.mark.parametrize(
    ("module", "theirs", "ours"),
    [(embedded, {*BROKER_METHODS, *BROKER_FIELDS, "_writer"}, {"_forward", "_reads"}), (client, {"_client"}, set())],
    ids=["embedded", "client"],
)
def test_we_use_no_other_private_name(module, theirs, ours):
    tree = ast.parse(inspect.getsource(module))
    names = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for definition in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        names |= {node.name for node in definition.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    assert {name for name in names if name.startswith("_") and not name.endswith("__")} == theirs | ours
