"""A release's commands, flags and settings remain."""

from tests.releases import usage
from tests.releases.compare import losses

CHANGED_DEFAULTS = (
    ".retention.record_days was 400 and is 36500",
    ".spend.unpriced was 'alert' and is 'estimate'",
    "'unchecked', 'refused', 'lost_work', 'finished']",
)
"""Each has its upgrade step in CHANGELOG.md."""


def test_its_commands_keep_their_flags_and_choices(release, sidecar):
    gone = []
    for command, old in release.read("commands").items():
        new = usage.offered(sidecar, command)
        gone += [(command, word) for part in old for word in old[part] if word not in new[part]]
    assert gone == []


def test_its_settings_files_load_with_the_same_values(release, sidecar, tmp_path):
    changed = losses(release.read("settings"), usage.settings(sidecar, release.unpack(tmp_path / "sources")))
    assert [loss for loss in changed if not loss.endswith(CHANGED_DEFAULTS)] == []
