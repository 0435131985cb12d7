"""The one exception that a command prints as a message."""


class SidecarError(Exception):
    """A failure that the user can mend. The message names the cause and the remedy, and is shown with no traceback."""
