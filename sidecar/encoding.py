"""JSON as the store, the bus and `--json` all spell it: money is a number, with no rounding."""

import msgspec

encode_json = msgspec.json.Encoder(decimal_format="number").encode
