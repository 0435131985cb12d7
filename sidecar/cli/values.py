"""Parses and checks the values of command-line flags, as argparse types."""

import argparse
import re

from policies.facts import DAY_MS
from sidecar.days import DURATION_EXAMPLES, parse_duration


def usd(text: str) -> float:
    found = re.fullmatch(r"\$?(\d{1,6}(\.\d{0,9})?|\.\d{1,9})", text.strip())
    if not found or float(found[1]) < 0.000001:
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount of dollars above 0, such as 5 or 0.25")
    return float(found[1])


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0, of up to nine digits")
    return int(text)


def duration(text: str) -> int:
    """Returns the milliseconds in a duration such as `90s` or `6h`."""
    ms = parse_duration(text)
    if ms is None or not 1000 <= ms <= 366 * DAY_MS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration from 1s to 366d, such as {DURATION_EXAMPLES}")
    return ms


def session_id(text: str) -> str:
    """Accepts a session's id. An empty one, from an unset variable say, must not stand for every session."""
    if not (0 < len(text) <= 256 and text.isprintable()):
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a session's id; `sidecar status` lists them")
    return text


def positive(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 10**15):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number of up to 15 digits")
    return int(text)


def utf8(text: str) -> str:
    if text != text.encode(errors="replace").decode():
        raise argparse.ArgumentTypeError(f"{text!r} is not UTF-8 text")
    return text


def filled(text: str) -> str:
    """Accepts any text but an empty one, which may come from an unset variable and must not select everything."""
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return utf8(text)
