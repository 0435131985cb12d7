"""Defines, reads, checks and edits the settings file, `sidecar.toml`."""

from sidecar.settings.command_line import parse_value
from sidecar.settings.reader import load, parse
from sidecar.settings.schema import Settings

__all__ = ["Settings", "load", "parse", "parse_value"]
