"""Comparisons that let today's version add to what a release gave, and do nothing else."""


def losses(old, new, where="$"):
    """Each place where `new` lacks a field of `old` or has another value. Lists keep their length and order."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{where}.{key} is gone" for key in old if key not in new]
        return gone + [loss for key in old if key in new for loss in losses(old[key], new[key], f"{where}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [loss for n, item in enumerate(old) for loss in losses(item, new[n], f"{where}[{n}]")]
    same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if same else [f"{where} was {old!r} and is {new!r}"]


def fields(value, where="$"):
    """The path and JSON type of everything in a value, for answers whose values differ from run to run."""
    if isinstance(value, dict):
        return {where}.union(*(fields(item, f"{where}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {where}.union(*(fields(item, f"{where}[]") for item in value))
    if value is None:
        return {where}
    kind = {bool: "boolean", str: "text"}.get(type(value), "number")
    return {where, f"{where}: {kind}"}
