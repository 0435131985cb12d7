"""MQTT: the login, the client and the embedded broker."""
