"""Saves a working tree around each tool call, so that what an agent changed can be shown and undone.

`scan` finds what differs from the last look and puts the new content into `objects`. `attribution` gives each
difference to the calls that were running, in their prompts' journals; one that no call explains is somebody else's.
`review` and `undo` read the journals. All state is in the `store`, behind a lock, so any process can go on.
"""

from sidecar.host.workspace.checkpoints.calls import Checkpoints, Outcome, Saved, Unsaved
from sidecar.host.workspace.checkpoints.records import FileChange, Prompt

__all__ = ["Checkpoints", "FileChange", "Outcome", "Prompt", "Saved", "Unsaved"]
