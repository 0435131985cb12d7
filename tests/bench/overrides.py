"""What one tool call waits for under 200 overrides, beside none."""

from tests.bench.lab import Lab, bridge, check, show

COUNT = 200


def overrides():
    """Half of them match the benchmark's sessions, and leave their limits as they were."""
    projects = ("/**" if number % 2 else f"~/code/team-{number}/*" for number in range(COUNT))
    return "".join(f'[[override]]\nproject = "{project}"\nbudget.max_files = 12\n' for project in projects)


def main():
    with Lab() as lab:
        sides = {}
        for name, toml in (("none", ""), ("overrides", overrides())):
            sidecar = lab.sidecar(name, "embedded")
            sidecar.configure(toml)
            sides[name] = bridge(sidecar.start())
        [results] = lab.drive("latency", sides, rounds=100)
    show(results)
    check(f"{COUNT} overrides, against none", results["overrides"]["p50"] / results["none"]["p50"], "<=", 1.1)
