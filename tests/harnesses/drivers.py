"""One driver for each harness in the registry."""

from tests.harnesses.claude_code.driver import ClaudeCode
from tests.harnesses.codex.driver import Codex
from tests.harnesses.copilot.driver import Copilot
from tests.harnesses.dsh.driver import Dsh
from tests.harnesses.gemini.driver import Gemini
from tests.harnesses.opencode.driver import Opencode

DRIVERS = {driver.name: driver for driver in (Dsh, ClaudeCode, Codex, Opencode, Gemini, Copilot)}
