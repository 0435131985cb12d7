"""Lists the documented names of the `policies` package. The recorder runs this file with a release's own Python."""

import inspect
import json
import pkgutil

import policies

SHOWN = ("policies.testing:Trial", "policies.shell:read", "policies.shell:Script")
"""What the docs use beside `policies.__all__`."""
MODULES = ("commands", "events", "policy")
"""Where the public type aliases are defined, which do not know their own module."""


def parameters(thing):
    """Of a function or a class: the names that go by position, in order, all names, and the required ones."""
    if not (inspect.isfunction(thing) or inspect.isclass(thing)):
        return None
    try:
        found = inspect.signature(thing).parameters.values()
    except ValueError:  # an exception's
        return None
    named = [one for one in found if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return {
        "positional": [one.name for one in named if one.kind != one.KEYWORD_ONLY],
        "keyword": [one.name for one in named if one.kind == one.KEYWORD_ONLY],
        "required": [one.name for one in named if one.default is one.empty],
    }


def public_names():
    """Returns each `module:name` and `module:Class.method`, with its parameters if it has any."""
    paths = {*SHOWN}
    for name in policies.__all__:
        own = getattr(getattr(policies, name), "__module__", "")
        shown = [f"policies.{module}" for module in MODULES if hasattr(getattr(policies, module), name)]
        paths |= {f"policies:{name}", f"{own if own.startswith('policies.') else shown[0]}:{name}"}
    found = {}
    for path in sorted(paths):
        thing = pkgutil.resolve_name(path)
        found[path] = parameters(thing)
        for name, member in vars(thing).items() if inspect.isclass(thing) else ():
            if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
                found[f"{path}.{name}"] = parameters(member)
    return found


if __name__ == "__main__":
    print(json.dumps(public_names()))
