"""Checkpoints of clean repositories, against `git status`, and the disk that they use.

Each figure is the median of five rounds. FILES=2000 in the environment tries one size alone.
"""

import os
import shutil
import statistics
import subprocess
import time
from functools import partial
from itertools import count
from pathlib import Path

from policies.tools import Tool
from sidecar.host.workspace.checkpoints.prune import disk_use
from sidecar.host.workspace.checkpoints.records import MB
from sidecar.host.workspace.recorder import Request, record
from tests.bench.folders import median, timed
from tests.bench.lab import Figure, check, scratch
from tests.checkpoints.project import GIT, Project

SIZES = [int(each) for each in os.environ.get("FILES", "2000,30000,150000").split(",")]
ROUNDS = 5
PER_FOLDER = 20
THINKING_S = 1


def name(number):
    folder = number // PER_FOLDER
    return f"src/p{folder // 30}/m{folder % 30}/f{number}.py"


def repository(folder, files):
    """A repository as a clone leaves it: packed, with a fresh index."""
    project = Project(folder, f"repository-{files}")
    project.sh("git init -q -b main")
    stream = [b"commit refs/heads/main\ncommitter a <a@example.com> 0 +0000\ndata 0\n"]
    for number in range(files):
        content = b"".join(b"value_%d_%d = %d\n" % (number, line, line) for line in range(40))
        stream.append(b"M 100644 inline %s\ndata %d\n%s\n" % (name(number).encode(), len(content), content))
    git(project, "fast-import", "--quiet", input=b"".join(stream))
    git(project, "reset", "-q", "--hard")
    time.sleep(1.1)  # until then git, and we, cannot trust the times of the newest files
    git(project, "status")
    return project


def git(project, *arguments, **options):
    subprocess.run(["git", *arguments], cwd=project.root, env=os.environ | GIT, capture_output=True, **options)


def waits(project, prompt, number, files=None):
    """The milliseconds that one call waits, before and after it edits a file."""
    answers, call = [], f"call-{number}-{bool(files)}"
    waited = timed(lambda: answers.append(project.checkpoints.before(prompt, call, files)))
    with (project.root / name(number)).open("a") as file:
        file.write(f"edit = {time.time()}\n")
    waited += timed(lambda: answers.append(project.checkpoints.after(prompt, call)))
    assert all(each.ok for each in answers) and len(answers[1].files) == 1, answers
    return waited


def beside_status(project, measure):
    """Returns a measure's milliseconds, and their ratio to a `git status` just before and just after it."""
    status = partial(timed, partial(git, project, "status"))
    before, took, after = status(), measure(), status()
    return took, took * 2 / (before + after)


def speed(project, files):
    first, command, edit = [], [], []
    for _ in range(ROUNDS):
        shutil.rmtree(project.data, ignore_errors=True)
        prompt = project.begin()
        first.append(beside_status(project, partial(timed, partial(project.checkpoints.before, prompt, "first"))))
        assert project.checkpoints.after(prompt, "first").ok
    used = disk_use(project.checkpoints.store) / MB
    for number in range(ROUNDS):
        command.append(beside_status(project, partial(waits, project, prompt, number)))
        edit.append(waits(project, prompt, number, [name(number)]))
    print(f"  {files:,} files: an edit {statistics.median(edit):.1f} ms, the first checkpoint {used:.1f} MB")
    for what, rounds, target in (("a command", command, 3), ("the first checkpoint", first, 5)):
        took, ratio = map(statistics.median, zip(*rounds, strict=True))
        check(f"{what}, {took:,.0f} ms, against git status", ratio, "<=", target)


def shell_request(project, command, op, call=""):
    return Request(
        op=op,
        session="s",
        root="s",
        workspace=str(project.root),
        harness="dsh",
        settings=project.limits,
        pid=os.getpid(),
        call=call,
        writer=Tool("shell", command="command"),
        text={"command": command},
    )


def reading(project):
    """Prints what the recorder takes over a command that only reads. For a tool that only reads it is not asked."""
    request = shell_request(project, "git status && grep -rn value src | head", "before")
    assert not record(project.data, request).saved
    print(f"  a command that only reads {median(partial(timed, partial(record, project.data, request))):.2f} ms")


def growth(project):
    for first in range(0, 1000, 10):
        prompt = project.begin()
        for number in range(first, first + 10):
            waits(project, prompt, number)
        project.checkpoints.end_prompt(prompt)
    check("1,000 checkpoints of small edits", disk_use(project.checkpoints.store) / MB, "<=", 20, " MB")


def pruning(folder):
    project, most = Project(folder, max_disk_mb=20), 0
    project.sh("git init -q")  # or else it is part of the checkout around it
    for _ in range(100):
        project.agent("head -c 1000000 /dev/urandom > file")
        most = max(most, disk_use(project.checkpoints.store))
    check("the largest store after any of 100 prompts of 1 MB, under a limit of 20", most / MB, "<=", 20, " MB")


def command_waits(project, number):
    """The milliseconds for which the recorder holds up a command that edits a file, and the step after it."""
    command, replies = f"echo 'edit = {number}' >> {name(number)}", []
    request = partial(shell_request, project, command, call=f"call-{number}")
    waited = timed(lambda: replies.append(record(project.data, request("before"))))
    project.sh(command)
    waited += timed(lambda: replies.append(record(project.data, request("after"))))
    assert replies[0].saved and [each["paths"] for each in replies[1].changes] == [[name(number)]], replies
    return waited


def runs():
    """Each run is the median of three commands, in the middle one of the sizes. The first checkpoint is left out."""
    files, numbers = SIZES[len(SIZES) // 2], count()
    with scratch() as folder:
        project = repository(Path(folder), files)
        record(project.data, shell_request(project, "", "prompt"))
        command_waits(project, next(numbers))
        while True:
            ratios = []
            for _ in range(3):
                time.sleep(THINKING_S)
                ratios.append(beside_status(project, partial(command_waits, project, next(numbers)))[1])
            measure = f"The wait for checkpoints at a shell command, in {files:,} files, over `git status`"
            yield [Figure(measure, statistics.median(ratios), "<=", 1.5)]


def main():
    for files in SIZES:
        with scratch() as folder:
            project = repository(Path(folder), files)
            speed(project, files)
            reading(project)
            if files == 2000 and "FILES" not in os.environ:
                growth(project)
                pruning(Path(folder, "pruned"))


if __name__ == "__main__":
    main()
