"""The registry of harnesses, which are the agent programs that the sidecar guards. Each has a folder and a line here.

A folder holds `traits.py`, whose `TRAITS` the engine reads, `harness.py`, whose `Harness` the commands use, and
`shell.py`, whose `MARKS` tell an agent's shell from a person's. Only the traits are imported with this module, so that
the daemon loads no installer.
"""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from policies.traits import Traits

if TYPE_CHECKING:
    from sidecar.harnesses.harness import Harness
    from sidecar.harnesses.shell_marks import ShellMarks
    from sidecar.host.gateway.adapter import AdapterFactory


class Entry(NamedTuple):
    """Where a harness's code is, and the words that the help uses for it."""

    folder: str
    class_name: str
    title: str
    home: str
    """Where it keeps its settings and logs."""
    headless: str
    """The command that runs one job without a terminal."""
    reopen: str = ""
    """The command that opens a session again at a terminal, before the session's id."""

    def traits(self) -> Traits:
        traits: Traits = import_module(f"{__name__}.{self.folder}.traits").TRAITS
        return traits

    def shell_marks(self) -> "ShellMarks":
        marks: ShellMarks = import_module(f"{__name__}.{self.folder}.shell").MARKS
        return marks

    def load(self) -> "Harness":
        harness: Harness = getattr(import_module(f"{__name__}.{self.folder}.harness"), self.class_name)()
        return harness


REGISTRY = (
    Entry("dsh", "Dsh", "dsh", "$DSH_HOME (~/.dsh)", "dsh headless"),
    Entry("claude_code", "ClaudeCode", "Claude Code", "$CLAUDE_CONFIG_DIR (~/.claude)", "claude -p", "claude --resume"),
    Entry("codex", "Codex", "Codex", "$CODEX_HOME (~/.codex)", "codex exec", "codex resume"),
    Entry("opencode", "Opencode", "opencode", "$XDG_CONFIG_HOME/opencode", "opencode run", "opencode --session"),
    Entry("gemini", "Gemini", "Gemini CLI", "$GEMINI_CLI_HOME/.gemini (~/.gemini)", "gemini -p", "gemini --resume"),
    Entry("copilot", "Copilot", "Copilot CLI", "$COPILOT_HOME (~/.copilot)", "copilot -p", "copilot --resume"),
)
"""The first is assumed for a bridge that names no harness."""

TRAITS: dict[str, Traits] = {entry.traits().name: entry.traits() for entry in REGISTRY}
TITLES: dict[str, str] = {entry.traits().name: entry.title for entry in REGISTRY}
REOPEN: dict[str, str] = {entry.traits().name: entry.reopen for entry in REGISTRY}
HARNESSES: dict[str, Callable[[], "Harness"]] = {entry.traits().name: entry.load for entry in REGISTRY}


def adapters() -> dict[str, "AdapterFactory"]:
    """Loads the gateway's adapter for each harness that has one."""
    return {name: adapter for name, load in HARNESSES.items() if (adapter := load().adapter())}


def listed(words: Iterable[str], last: str = "or") -> str:
    """Joins one word or phrase for each harness, as in `a, b or c`."""
    *others, final = words
    return f"{', '.join(others)} {last} {final}" if others else final
