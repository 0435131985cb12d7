"""Encodes JSON for the store, the bus and `--json` alike. Money is written as a number, with no rounding."""

import msgspec

encode_json = msgspec.json.Encoder(decimal_format="number").encode
