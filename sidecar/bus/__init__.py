"""MQTT: the login, the client, the embedded broker, and queries to a running daemon."""
