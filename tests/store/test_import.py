"""`sidecar import` is the one command besides the daemon that writes records."""

import shutil
from pathlib import Path

from tests.importer.test_logs import Claude, Codex, Dsh, history
from tests.releases.old_store import listings

PLUGINS_HOME = Path(__file__).parents[1] / "importer/home"
KEEP_ALL = "[retention]\nrecord_days = 36500"


def test_logs_and_the_plugins_data_give_the_same_reports_on_both_databases(sidecar, schema, tmp_path):
    shutil.copytree(PLUGINS_HOME, sidecar.dsh_home)
    for writer in (Claude(), Codex(), Dsh()):
        history(writer).save(tmp_path / writer.folder)

    def imported(toml):
        sidecar.configure(f"{KEEP_ALL}\n{toml}")
        sidecar.cli("import")
        sidecar.cli("import", "--logs")
        assert sidecar.cli("import", "--logs").stdout.count("1 unchanged") == 3
        return listings(sidecar)

    on_postgresql = imported(schema.toml())
    assert not sidecar.paths.store.exists()
    assert {turn["harness"] for turn in on_postgresql["turns --all"]} == {"dsh", "claude-code", "codex"}
    assert on_postgresql == imported("")
