from policies.facts import DAY_MS
from sidecar.demo.tools import write
from sidecar.settings.schema import Retention
from sidecar.store.prefixes import key_mark
from sidecar.store.retention import STEP_ROWS


def column(rig, statement):
    return sorted(value for (value,) in rig.db.execute(statement))


def test_old_records_go_and_recent_ones_stay(rig):
    for name in ("old", "recent"):
        session = rig.session(name)
        assert session.call(write("big", "x" * 300_000)).denied
        session.end()
        rig.now += 20 * DAY_MS

    assert sum(rig.store.prune(Retention(record_days=30, idle_session_days=36_500), rig.now)) == 2
    assert column(rig, "SELECT session FROM turns UNION ALL SELECT session FROM decisions") == ["recent"] * 2


def test_idle_sessions_go_in_short_steps_and_shared_state_outlives_them(rig):
    ages = {"global": 999, "project/h/idle": 8, "project/h/used": 6, "session/h/used": 1}
    ages |= {"bridge/h/idle": 36, "bridge/h/spooling": 34}
    ages |= {f"session/h/{n}": 3 for n in range(3 * STEP_ROWS)}
    mark = key_mark(rig.store.database.prefix)
    rig.db.executemany(
        "INSERT INTO state VALUES (?, '', ?)", [(mark + key, rig.now - n * DAY_MS) for key, n in ages.items()]
    )

    assert max(rig.store.prune(Retention(idle_session_days=2), rig.now)) <= STEP_ROWS
    assert column(rig, "SELECT key FROM state") == [
        mark + key for key in ("bridge/h/spooling", "global", "project/h/used", "session/h/used")
    ]


def test_state_that_leaves_memory_comes_back_from_the_store(rig):
    store = rig.store
    store.cache.capacity = 2

    def row(n):
        return rig.run(store.row(f"session/h/{n}"))

    for n in range(1, 6):
        store.cache.put(row(n), "owner", Retention(record_days=n))
    first = row(1)
    for n in (4, 5):
        row(n)
    rig.send()

    assert row(1) is not first
    assert row(1).get("owner", Retention).record_days == 1
