"""`sidecar.toml`: what it may hold, and how it is read."""

from sidecar.settings.command_line import parse_value
from sidecar.settings.reader import load, parse
from sidecar.settings.schema import Settings

__all__ = ["Settings", "load", "parse", "parse_value"]
