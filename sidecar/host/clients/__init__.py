"""The programs that are installed into harnesses and call the gateway. They run without this package."""

from pathlib import Path

from sidecar.protocol import shell_text


def hook_files(dialect: Path) -> dict[str, bytes]:
    """Returns the files of the command hook, by their names in a hook folder. They need only the standard library."""
    shared = [Path(__file__).with_name(name) for name in ("sidecar_hook.py", "offline.py", "notes.py")]
    shared.append(Path(shell_text.__file__))
    return {file.name: file.read_bytes() for file in shared} | {"dialect.py": dialect.read_bytes()}
