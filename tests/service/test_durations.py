import argparse
from datetime import UTC

import pytest

from sidecar.cli import control
from sidecar.days import parse_duration
from sidecar.reports.selection import parse_time

NOW = 1_800_000_000_000


@pytest.mark.parametrize(
    ("text", "ms"),
    [
        ("90s", 90_000),
        ("30m", 1_800_000),
        ("1h30m", 5_400_000),
        ("1.5h", 5_400_000),
        (" 1 H 30 M ", 5_400_000),
        ("2d 10s", 172_810_000),
        ("2w", 1_209_600_000),
        ("3mo", 7_776_000_000),
        ("1y", 31_536_000_000),
    ],
)
def test_pause_and_the_reports_read_a_duration_alike(text, ms):
    parser = argparse.ArgumentParser()
    control.add_pause(parser)

    assert parser.parse_args(["--for", text]).for_ms == ms
    assert parse_time("--since", text, UTC, NOW) == NOW - ms
    assert parse_time("--until", text, UTC, NOW) == NOW - ms


@pytest.mark.parametrize("text", ["", "30", "h", "5us", "-1h", "1h30", "1.h", "1,5h", "1e3s", "1234567890s"])
def test_other_text_is_no_duration(text):
    assert parse_duration(text) is None


def test_an_age_may_be_zero_and_stops_at_the_epoch():
    assert parse_time("--until", "0m", UTC, NOW) == NOW
    assert parse_time("--since", "999999999w", UTC, NOW) == 0
