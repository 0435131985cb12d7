import json
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from sidecar.protocol import frames
from tests.daemon.peer import event, opening, write

MEMORY_CAP = 256 << 20
EVENTS = [*opening(), write("a.py"), event("applied", command="deny", decisions=[1], status="applied")]
FRAME = json.dumps({"seq": 1, "events": [each | {"at": 1} for each in EVENTS]}).encode()
SPLINTERS = (b"[", b"{", b"]", b"}", b'"', b"\\", b",", b":", b"\0", b"\xff", b"\\ud800", b"-", b"9", b"1e999", b"null")
BOMBS = (b"[", b'{"a":', b"0,", b"[],", b'"",', b'"a",', b"\\", b"9", b" ")


def malformed(random):
    payload = bytearray(FRAME)
    for _ in range(random.randint(1, 4)):
        at = random.randrange(len(payload) + 1)
        payload[at : at + random.choice((0, 1, 8, 200, 2000))] = random.choice(
            (b"", random.randbytes(4), random.choice(SPLINTERS) * random.choice((1, 1, 1, 40, 2000)))
        )
    return bytes(payload)


def decode_under_a_memory_cap():
    """Runs in a process of its own. Anything but a refusal ends it with a traceback."""
    if sys.platform == "linux":  # macOS does not enforce it
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    random, fates = Random(1), Counter()

    def decode(payload):
        try:
            fates["partly read" if frames.decode_frame(payload).faults else "read"] += 1
        except frames.RefusedError:
            assert frames.seq_of(payload) >= 0
            fates["refused"] += 1

    while fates["refused"] + fates["partly read"] < 100_000:
        decode(malformed(random))
    for bomb in BOMBS:
        for start in (b"", b'{"seq":1,"events":[', b'{"seq":1,"events":[{"type":"applied","decisions":['):
            decode(start + bomb * ((frames.MAX_BYTES - 100) // len(bomb)) + b"0]}]}")
    print(json.dumps(fates))


def test_100000_malformed_frames_are_survived_under_a_memory_cap():
    code = "from tests.test_frames import *; decode_under_a_memory_cap()"
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert set(json.loads(done.stdout)) == {"read", "partly read", "refused"}


def test_a_frame_nested_without_end_is_refused():
    with pytest.raises(frames.RefusedError, match="nested too deeply"):
        frames.decode_frame(b'{"seq":1,"extra":' + b"[" * 1_000_000)


def test_a_cause_names_the_field_and_quotes_nothing():
    bad = [event("tool_done", call="c", outcome="SECRET"), write("a") | {"text": {"SECRET": ["SECRET"]}}]
    faults = frames.decode_frame(json.dumps({"seq": 1, "events": bad}).encode()).faults

    assert ["$.outcome" in faults[0], "$.text" in faults[1]] == [True, True]
    assert "SECRET" not in str(faults)
