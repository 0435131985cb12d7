"""The limits that the manual states are those of the code."""

import re
from pathlib import Path

import pytest

from policies import contract, tools
from policies.shell import outline, walk, words
from sidecar import receivers
from sidecar.bus import embedded
from sidecar.daemon import flood_guard, inbox, log_output, query_queue
from sidecar.engine import calls, interrupt, worker
from sidecar.host.gateway import missed
from sidecar.host.link import outbox, spool_folder
from sidecar.protocol import frames, shell_text
from sidecar.settings import overrides, reader
from sidecar.store import sqlite, states

ROOT = Path(__file__).parent.parent
MIB, KIB = 1 << 20, 1 << 10


def constant(file, name):
    """A value such as `20_000` or `16 << 20`, from a file that cannot be imported."""
    value, shift = re.search(
        rf"(?m)^(?:export )?(?:const )?{name} = ([\d_]+)(?: << (\d+))?", (ROOT / file).read_text()
    ).groups()
    return int(value) << int(shift or 0)


def both(python, file, name):
    assert constant(file, name) == python, f"{name} in {file} differs from its twin"
    return python


CLIENT, BUS = "sidecar/host/clients/js", "bridge/src/bus"
ROWS = {
    "A frame": lambda: [frames.MAX_BYTES // MIB, frames.MAX_EVENTS],
    "The embedded broker": lambda: [embedded.MAX_PACKET_BYTES // MIB, embedded.MAX_CONNECTIONS],
    "Words and operators in a command": lambda: [
        both(shell_text.MAX_TOKENS, f"{CLIENT}/shell_text.js", "MAX_TOKENS"),
        both(shell_text.MAX_DEPTH, f"{CLIENT}/shell_text.js", "MAX_DEPTH"),
    ],
    "Events that a bridge holds": lambda: [
        both(outbox.MAX_EVENTS, f"{BUS}/outbox.js", "MAX_EVENTS"),
        both(outbox.MAX_BYTES, f"{BUS}/outbox.js", "MAX_CHARS") // MIB,
    ],
    "A folder of spools": lambda: [
        both(spool_folder.MAX_BYTES, f"{BUS}/spool_folder.js", "MAX_BYTES") // MIB,
        spool_folder.MAX_BYTES // both(spool_folder.FILE_BYTES, f"{BUS}/spool_folder.js", "FILE_BYTES"),
    ],
    "A `missed` folder": lambda: [
        both(
            constant("sidecar/host/clients/offline.py", "MAX_MISSED_FILES"), f"{CLIENT}/gateway.js", "MAX_MISSED_FILES"
        )
    ],
    "Sessions in a bridge": lambda: [
        constant("bridge/src/sessions.js", "MAX_SESSIONS"),
        constant(f"{CLIENT}/sessions.js", "MAX_SESSIONS"),
    ],
    "Frames that wait in the daemon": lambda: [inbox.PER_BRIDGE, inbox.MAX_FRAMES, inbox.MAX_BYTES // MIB],
    "A query": lambda: [frames.MAX_QUERY_BYTES // KIB, query_queue.PER_BRIDGE, query_queue.WAITING],
    "Dropped messages of one bridge": lambda: [flood_guard.EXCESS],
    "Rows of state in memory": lambda: [states.CACHED_ROWS],
    "Open calls in a session": lambda: [calls.OPEN_CALLS],
}
PHRASES = {
    "operations": [
        f"{log_output.WAITING_BYTES // KIB} KiB of lines wait",
        f"holds {missed.MAX_HELD_BYTES // MIB} MiB more in memory",
        f"a mod {constant(f'{CLIENT}/gateway.js', 'MAX_UNSAVED'):,} events",
        f"A store of up to {sqlite.CHECKED_BYTES // MIB} MiB",
    ],
    "extending": [
        f"Takes over {worker.TIME_LIMIT_S * 1000:.0f} ms",
        f"not returned after {interrupt.LIMIT_S * 1000:.0f} ms",
        f"exits after {interrupt.EXIT_AFTER_S} s",
        f"{contract.MAX_STATE_BYTES // MIB} MiB of state, {contract.MAX_COMMANDS} commands",
        f"{contract.MAX_TEXT_CHARS:,} characters",
    ],
    "policies": [
        f"{words.MAX_CHARS:,} characters",
        f"| {words.MAX_STEPS:,}:",
        f"{words.MAX_DEPTH} levels",
        f"brackets | {outline.MAX_STRUCTURE:,} |",
        f"patch | {tools.MAX_FILES:,} |",
        f"{walk.MAX_PATH:,} characters; {tools.MAX_DIRECTORY:,}",
    ],
    "settings": [
        f"at most {reader.MAX_BYTES // MIB} MiB long and {reader.MAX_DEPTH} levels deep",
        f"{overrides.MAX_OVERRIDES:,} overrides",
    ],
    "unattended": [f"Up to {receivers.MAX_RECEIVERS} receivers"],
}


@pytest.mark.parametrize("what", ROWS)
def test_the_table_of_limits_gives_the_codes_numbers(what):
    stated = re.search(rf"(?m)^\| {re.escape(what)} \|(.*?)\|", (ROOT / "docs/operations.md").read_text())[1]
    assert [int(number.replace(",", "")) for number in re.findall(r"\d+(?:,\d{3})*", stated)] == ROWS[what]()


@pytest.mark.parametrize("page", PHRASES)
def test_a_page_gives_the_codes_numbers(page):
    text = " ".join((ROOT / f"docs/{page}.md").read_text().split())
    assert [phrase for phrase in PHRASES[page] if phrase not in text] == []
