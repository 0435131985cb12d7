"""`sidecar.toml`: what it may hold, and how it is read."""

from sidecar.settings.reader import load, parse
from sidecar.settings.schema import Settings
from sidecar.settings.typed import parse_value

__all__ = ["Settings", "load", "parse", "parse_value"]
