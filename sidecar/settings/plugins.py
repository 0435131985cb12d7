"""Loads the policies of other packages. Installing one does nothing until the settings name it."""

from collections.abc import Sequence
from typing import Any

from policies.builtin import BUILT_IN
from policies.policy import Policy, Table
from sidecar.errors import SidecarError
from sidecar.settings.checks import show
from sidecar.settings.schema import Core

GROUP = "dsh_sidecar.policies"


def load_plugins(names: Sequence[str]) -> tuple[Policy[Any, Any], ...]:
    taken = {"", *Core.__struct_fields__, *(name for policy in BUILT_IN for name in (policy.name, policy.table_name))}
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
        policy.settings(), policy.state()  # every field needs a default
    except Exception as error:
        raise SidecarError(f"plugins: {show(name)} failed to load: {type(error).__name__}: {error}") from error
    return policy
