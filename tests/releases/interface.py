"""The public names of the `policies` package. The recorder runs this file with a release's own Python."""

import ast
import importlib
import inspect
import json
import pkgutil

import policies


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


def _defined(module):
    """What a module defines or lists in `__all__`, but not what it only imports."""
    names = list(getattr(module, "__all__", ()))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names += [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
    return [name for name in names if not name.startswith("_")]


def public_names():
    """By `module:name` or `module:Class.member`, each with its parameters if it has any."""
    found = {}
    for path in ["policies", *(info.name for info in pkgutil.walk_packages(policies.__path__, "policies."))]:
        module = importlib.import_module(path)
        for name in _defined(module):
            thing = getattr(module, name)
            found[f"{path}:{name}"] = parameters(thing)
            for member in vars(thing) if inspect.isclass(thing) and thing.__module__ == path else ():
                if not member.startswith("_"):
                    found[f"{path}:{name}.{member}"] = parameters(getattr(thing, member))
    return found


if __name__ == "__main__":
    print(json.dumps(public_names()))
