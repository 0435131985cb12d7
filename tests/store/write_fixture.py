"""`python -m tests.store.write_fixture` writes a store of the current format as SQL. Never redo a released one."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from policies.facts import DAY_MS
from sidecar.daemon.intake import Acknowledged
from sidecar.demo.tools import bash, write
from sidecar.store.advice import AdviceAnswer
from sidecar.store.keys import ENGINE, GLOBAL
from sidecar.store.pause import Pause
from sidecar.store.schema import APPLICATION_ID, FORMATS
from tests.support.rig import Rig

SETTINGS = "[budget]\nmax_files = 2\n[spend]\nmax_usd_per_day = 1"


def fill(rig):
    """One finished turn, and a second that is left in the middle of a call."""
    session = rig.session()
    session.step(ms=2000, input=1_000_000, output=1000)
    session.call(bash("make test"), ms=120_000)
    session.call(write("说明.md"))
    for _ in range(3):
        session.call(bash("make lint"), output="failed", exit=2)
    session.cut_off("half a reply")
    rig.session("child", parent="root").end()
    session.ask(write("b.py"))
    rig.store.advice.save(AdviceAnswer(rig.now, "balanced", "reject", rig.now + DAY_MS, "root", 1, "it's fine"))
    rig.store.cache.put(rig.run(rig.store.row(GLOBAL)), ENGINE, Pause(True, rig.now + 1000))
    rig.store.cache.put(rig.run(rig.store.row("bridge/sidecar/bridge")), ENGINE, Acknowledged(7, b'{"seq":7}'))
    rig.send()


if __name__ == "__main__":
    with TemporaryDirectory() as folder, closing(Rig(Path(folder, "store.db"), SETTINGS)) as rig:
        fill(rig)
        marks = (f"PRAGMA application_id = {APPLICATION_ID};", f"PRAGMA user_version = {len(FORMATS)};")
        lines = (*marks, *rig.db.iterdump(), "")
        Path(__file__).with_name(f"format-{len(FORMATS)}.sql").write_text("\n".join(lines), encoding="utf-8")
