"""Loads the policies of other packages. Installing one does nothing until the settings name it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from policies.builtin import BUILT_IN
from policies.events import Event
from policies.policy import Policy, Scope, Table
from sidecar.errors import SidecarError
from sidecar.settings.checks import show
from sidecar.settings.keys import nest
from sidecar.settings.overrides import MATCHERS, Override, changed
from sidecar.settings.schema import Core

GROUP = "dsh_sidecar.policies"


def load_plugins(names: Sequence[str]) -> tuple[Policy[Any, Any], ...]:
    """Loads policies by their entry-point names. Raises SidecarError for one that is absent, broken or clashes."""
    taken = {"", "override", "on_failure", *MATCHERS, *Core.__struct_fields__}
    taken |= {name for policy in BUILT_IN for name in (policy.name, policy.table_name)}
    policies = tuple(_load(name) for name in dict.fromkeys(names))
    for policy in policies:
        own = {policy.name, policy.table_name}
        if own & taken:
            raise SidecarError(f"plugins: the name {show(min(own & taken))} is taken by another policy or setting")
        taken |= own
    return policies


def _load(name: str) -> Policy[Any, Any]:
    from importlib.metadata import entry_points

    installed = entry_points(group=GROUP)
    if name not in installed.names:
        choices = ", ".join(sorted(installed.names)) or "none"
        raise SidecarError(f"plugins = {show([name])} is not allowed; use the policies installed here: {choices}")
    try:
        policy = installed[name].load()
        if not isinstance(policy, Policy) or not issubclass(policy.settings, Table):
            raise TypeError("its entry point has to be a Policy whose settings are a Table")
        policy.state()  # every field needs a default
        _try_table(policy, policy.settings())
    except (Exception, SystemExit) as error:
        raise SidecarError(f"plugins: {show(name)} failed to load: {type(error).__name__}: {error}") from error
    return policy


def plugin_problems(
    plugins: Sequence[Policy[Any, Any]], tables: Mapping[str, Table], overrides: Sequence[Override]
) -> Iterator[str]:
    """Yields a message for each table, the file's or an override's, on which a plugin's events or scope fail."""
    for policy in plugins:
        name = policy.table_name
        own = {f"{each.name}: ": values for each in overrides if (values := nest(each.values).get(name))}
        for where, values in ({"": {}} | own).items():
            try:
                _try_table(policy, changed(tables[name], values))
            except (Exception, SystemExit) as error:  # its message may quote a secret of the table
                yield f"{where}the plugin {show(policy.name)} fails on this [{name}], with {type(error).__name__}"


def _try_table(policy: Policy[Any, Any], table: Table) -> None:
    events = policy.events_for(table)
    if not isinstance(events, tuple) or not all(issubclass(kind, Event) for kind in events):
        raise TypeError("its events have to be a tuple of event classes")
    if policy.scope_for(table) not in get_args(Scope):
        raise TypeError(f"its scope has to be one of {', '.join(get_args(Scope))}")
