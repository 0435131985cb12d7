"""The daemons that are connected to a PostgreSQL store. A standby is off the bus, so only the database knows of it."""

from sidecar.paths import Paths
from sidecar.settings.schema import Core
from sidecar.store.errors import StoreError
from sidecar.store.store import Store


def describe_daemons(settings: Core, paths: Paths) -> str:
    """Those of the settings' prefix. Empty on SQLite."""
    if not settings.store.url:
        return ""
    try:
        with Store.open_for(settings, paths) as store:
            return store.daemons().describe()
    except StoreError as error:
        return f"unknown, since {error.cause}"
