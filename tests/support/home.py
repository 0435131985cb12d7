"""A scratch home, so that no test finds the files, keys or programs of the harnesses that its user really runs."""

import os
from pathlib import Path

DROPPED = (
    "ANTHROPIC_",
    "CLAUDE",
    "OPENAI_",
    "CODEX_",
    "DSH_SHELL",
    "DSH_SESSION_ID",
    "OPENCODE",
    "XDG_",
    "SIDECAR_",
    "GEMINI_",
    "COPILOT_",
    "NOTIFY_",
    "PG",
)
HIDDEN_PROGRAMS = ("claude", "codex", "opencode", "gemini", "copilot")


def scratch_environment(home):
    """This process's environment, for a user whose home is that folder."""
    home.mkdir(parents=True, exist_ok=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith(DROPPED)}
    folders = [Path(folder) for folder in env.get("PATH", os.defpath).split(os.pathsep) if folder]
    return env | {
        "HOME": str(home),
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "CODEX_HOME": str(home / ".codex"),
        "PATH": os.pathsep.join(str(_less_hidden(folder, home / f".path-{n}")) for n, folder in enumerate(folders)),
    }


def adopt(env, monkeypatch):
    """Makes it the whole environment of this process."""
    for name in os.environ.keys() - env.keys():
        monkeypatch.delenv(name)
    for name, value in env.items() - os.environ.items():
        monkeypatch.setenv(name, value)


def _less_hidden(folder, links):
    """The folder itself or, if a hidden program is in it, one with links to all its others."""
    if not any(os.path.lexists(folder / name) for name in HIDDEN_PROGRAMS):
        return folder
    if not links.exists():
        links.mkdir()
        for program in folder.absolute().iterdir():
            if program.name not in HIDDEN_PROGRAMS:
                (links / program.name).symlink_to(program)
    return links
