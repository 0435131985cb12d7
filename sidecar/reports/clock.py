"""Times as a person in the configured zone reads them."""

from datetime import datetime, tzinfo


def local(at: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(at / 1000, zone)


def moment(at: int, zone: tzinfo) -> str:
    return f"{local(at, zone):%Y-%m-%d %H:%M}"
