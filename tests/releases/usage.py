"""Reads the command line's help, and the settings that a file gives."""

import re

EXAMPLES = ("config/sidecar.toml", "config/strict.toml", "config/compose/sidecar.toml")


def commands(sidecar, under=""):
    """Every command, and every subcommand as `store copy`."""
    text = sidecar.cli(*under.split(), "--help", env={"COLUMNS": "1000"}).stdout
    names = [f"{under} {name}".strip() for name in re.findall(r"(?m)^    ([a-z]+) ", text)]
    return [each for name in names for each in (name, *commands(sidecar, name))]


def offered(sidecar, command):
    """A command's flags, and the choices that its help puts in braces or lists for an argument."""
    text = sidecar.cli(*command.split(), "--help", env={"COLUMNS": "1000"}).stdout
    heads = re.findall(r"(?m)^  (-\S.*?)(?:  |$)", text)
    lists = re.findall(r"\{([\w,-]+)\}", text) + re.findall(r"(?m)^  [A-Z]+ +(\w+(?:, \w+)+);", text)
    return {
        "flags": sorted({flag for head in heads for flag in re.findall(r"(?<!\S)--?[\w-]+", head)}),
        "choices": sorted({choice.strip() for choices in lists for choice in choices.split(",")}),
    }


def settings(sidecar, sources):
    """The values in force under no settings, under each example, and with the examples' optional keys switched on."""
    texts = {"none": ""} | {name: (sources / name).read_text(encoding="utf-8") for name in EXAMPLES}
    texts["optional keys"] = re.sub(r'(?m)^# (\[\S+\]|[\w.]+ = [\d."]\S*)$', r"\1", texts[EXAMPLES[0]])
    file, found = sidecar.home / "example.toml", {}
    for name, text in texts.items():
        file.write_text(text, encoding="utf-8")
        [found[name]] = sidecar.json("config", "--config", file)
    return found
