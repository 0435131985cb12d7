"""Tells what a script of code mode did from its own text, for versions that log no item for the calls within it."""

import re

from msgspec import Raw
from msgspec.json import Decoder, encode
from msgspec.structs import replace

from sidecar.harnesses.codex.logs.entries import Call
from sidecar.harnesses.log_lines import decode

_TEXT = Decoder(str)
_CALLS_A_TOOL = re.compile(rb"tools(\.(?!write_stdin)\w|\[)")
_STILL_RUNNING = re.compile(rb"session_id|running with (cell|session) ID")
_PATCH = re.compile(r"\*\*\* Begin Patch.*\*\*\* End Patch", re.DOTALL)


def failed(output: Raw) -> bool:
    return b"Script failed" in bytes(memoryview(output)[:128])


def as_call(script: Call, output: Raw) -> tuple[str, Call] | None:
    """Returns a tool and a call that stand for a script which left no item, or None if it has finished no call."""
    if not _CALLS_A_TOOL.search(memoryview(script.input)):
        return None
    if patch := _PATCH.search(decode(_TEXT, script.input)):
        return "apply_patch", replace(script, input=Raw(encode(patch[0].replace("\\n", "\n"))))
    return None if _STILL_RUNNING.search(memoryview(output)) else (script.name, script)
