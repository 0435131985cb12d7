"""A pytest plugin for `make quick`. It leaves out the tests that start a harness, a daemon, a server or a browser."""

SLOW_FOLDERS = {"bench", "bus", "conformance", "e2e", "faults", "gui", "harnesses", "service", "team", "ui"}
SLOW_FIXTURES = {"sidecar", "mosquitto", "postgres", "model", "broker"}
SLOW_HELPERS = {f"tests.support.{name}" for name in ("browser", "cluster", "dsh", "mosquitto", "sidecar")}


def pytest_ignore_collect(collection_path):
    return (collection_path.parent.name == "tests" and collection_path.name in SLOW_FOLDERS) or None


def is_slow(test):
    parameters = test.callspec.params if hasattr(test, "callspec") else {}
    imported = {getattr(value, "__module__", None) for value in vars(test.module).values()}
    return bool(
        SLOW_FIXTURES & set(test.fixturenames) or SLOW_HELPERS & imported or parameters.get("database") == "postgresql"
    )


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[test for test in items if is_slow(test)])
    items[:] = [test for test in items if not is_slow(test)]
