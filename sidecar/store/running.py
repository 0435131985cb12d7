"""The turns that are running, each with the bridge that it runs on."""

from sidecar.store.keys import bridge_key
from sidecar.store.sql import Table


class Running(Table):
    def begin(self, host: str, session: str, bridge: str) -> None:
        self._db.execute(
            "INSERT INTO running (host, session, bridge) VALUES (?, ?, ?)"
            " ON CONFLICT (host, session) DO UPDATE SET bridge = excluded.bridge",
            (host, session, bridge),
        )

    def end(self, host: str, session: str) -> None:
        self._db.execute("DELETE FROM running WHERE host = ? AND session = ?", (host, session))

    def all(self) -> list[tuple[str, str, str]]:
        """The host, session and bridge of each."""
        return self._db.execute("SELECT host, session, bridge FROM running").fetchall()

    def on_bridge(self, bridge: str) -> list[tuple[str, str]]:
        """The host and session of each."""
        return self._db.execute("SELECT host, session FROM running WHERE bridge = ?", (bridge,)).fetchall()

    def silent_bridges(self, since: int) -> list[str]:
        """Those with a running turn that have sent no frame since then."""
        rows = self._db.execute(
            "SELECT DISTINCT bridge FROM running LEFT JOIN state ON key = ? || bridge WHERE coalesce(touched, 0) < ?",
            (bridge_key(""), since),
        )
        return [bridge for (bridge,) in rows]
