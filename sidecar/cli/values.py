"""Types for the flags that take an amount or a session."""

import argparse
import re


def usd(text: str) -> float:
    found = re.fullmatch(r"\$?(\d{1,6}(\.\d{0,9})?|\.\d{1,9})", text.strip())
    if not found or float(found[1]) < 0.000001:
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount of dollars above 0, such as 5 or 0.25")
    return float(found[1])


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0, of up to nine digits")
    return int(text)


def session_id(text: str) -> str:
    """An empty one, from an unset variable say, must not stand for every session."""
    if not (0 < len(text) <= 256 and text.isprintable()):
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a session's id; `sidecar status` lists them")
    return text
