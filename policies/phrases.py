"""The words that name a harness's tools in messages to the model."""

from msgspec import Struct


class Phrases(Struct, frozen=True, gc=False):
    """What a policy tells the model to do, in one harness's terms. The defaults name no tool, so they suit any.

    Each is part of a sentence, with no capital and no full stop.
    """

    run_in_background: str = "in the background, and read its output later"
    """Follows "Run it": how to start a shell command without waiting for it, and how to get its output."""
    wait_between_polls: str = "sleep between polls, as in `sleep 30 && ...`"
    """Follows "If you are waiting for something,"."""
