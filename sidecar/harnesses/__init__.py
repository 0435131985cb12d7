"""The agent programs that the sidecar guards, one folder each.

A folder holds a `Traits`, which the engine reads, and a `Harness`, which the commands use. Both are listed here.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from policies.traits import Traits
from sidecar.harnesses.claude_code import traits as claude_code
from sidecar.harnesses.codex import traits as codex
from sidecar.harnesses.dsh import traits as dsh

if TYPE_CHECKING:
    from sidecar.harnesses.harness import Harness
    from sidecar.host.gateway.bridge import Bridge


def _dsh() -> "Harness":
    from sidecar.harnesses.dsh.harness import Dsh

    return Dsh()


def _claude_code() -> "Harness":
    from sidecar.harnesses.claude_code.harness import ClaudeCode

    return ClaudeCode()


def _codex() -> "Harness":
    from sidecar.harnesses.codex.harness import Codex

    return Codex()


TRAITS: dict[str, Traits] = {traits.name: traits for traits in (dsh.TRAITS, claude_code.TRAITS, codex.TRAITS)}
"""By name. The first is assumed for a bridge that names no harness."""

HARNESSES: dict[str, Callable[[], "Harness"]] = dict(zip(TRAITS, (_dsh, _claude_code, _codex), strict=True))
"""By name, in the same order. Each imports its harness when called, so that the daemon loads no installer."""


def adapters() -> dict[str, type["Bridge"]]:
    """Loads the gateway's adapter for each harness that has one."""
    from sidecar.harnesses.claude_code.adapter import ClaudeCodeBridge
    from sidecar.harnesses.codex.adapter.bridge import CodexBridge

    return {claude_code.TRAITS.name: ClaudeCodeBridge, codex.TRAITS.name: CodexBridge}


def default_harness() -> "Harness":
    """The harness that a command acts on when it is given none."""
    return next(iter(HARNESSES.values()))()
