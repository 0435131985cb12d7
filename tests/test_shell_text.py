"""What is left of a shell command on the bus and in a file, in Python and in JavaScript."""

import json
import random
import subprocess
from functools import partial
from pathlib import Path

import pytest

from policies.shell import programs, read, writers
from sidecar.protocol import shell_text
from sidecar.protocol.digests import digest
from tests.policies.shell_commands import HEREDOCS, MISSED, SEEN
from tests.support.waiting import program

CONTENT = [
    "cat > a <<EOF\nSECRET\nEOF",
    "cat <<-'E F' | tee a\n\tSECRET\n\tE F\nls",
    "cat > a <<EOF\nSECRET",
    "git commit -m \"$(cat <<'EOF'\nit's (SECRET\nEOF\n)\"",
    "git commit -m 'one\n\nSECRET'",
    "bash -lc 'cat > a <<E\nSECRET\nE'",
    "sudo tee a <<< SECRET",
    "echo KEY=SECRET >> .env",
    "printf '%s\\n' SECRET | tee a",
    "{ echo SECRET; echo SECRET; } > a",
    "uv run python -c 'print(\"SECRET\")'",
    "sed -i 's/old/SECRET/' a b",
    "sed -i '' -e s/a/SECRET/ --expression=/SECRET/d a",
    "perl -pi -e 's/a/SECRET/' a",
    "X='one\nSECRET'; touch a # SECRET",
    "touch $(echo SECRET > a)",
]
ARGUMENTS = [
    "SECRET",
    "TOKEN=SECRET make > a",
    "export TOKEN=SECRET; rm a",
    "sudo -H pip install https://me:SECRET@host/x",
    "sudo -u SECRET env A=SECRET timeout 5 mysql -pSECRET --password=SECRET < SECRET",
    "curl -H 'Authorization: SECRET' -o SECRET 2>&1 | tee a",
    "rm ${X:-SECRET} `SECRET` $SECRET $'\\tSECRET' \"$(SECRET SECRET)\" a",
    "[[ $a > SECRET && rm = SECRET ]] && touch a",
    "for install in SECRET; do case SECRET in SECRET) touch a;; esac; done",
    "perl SECRET.pl SECRET; sed -n /SECRET/p SECRET; sed -i bak /SECRET/d a",
    "bash -c 'TOKEN=SECRET make; rm a' SECRET",
    "git push https://SECRET@host; git rm a",
    "echo 'SECRET > SECRET",
    "(( SECRET > 1 )); SECRET() { ls; }; a=(SECRET SECRET)",
]
COMMANDS = [*SEEN, *HEREDOCS, *MISSED, *CONTENT, *ARGUMENTS]
TWIN = """
import { readFileSync } from 'node:fs'
import { digest, useDigestKey } from './sidecar/host/clients/js/digests.js'
import { forDisk, withoutContent } from './sidecar/host/clients/js/shell_text.js'
useDigestKey('key')
console.log(JSON.stringify(JSON.parse(readFileSync(0, 'utf8')).map(([command, syntax]) => {
  const sent = withoutContent(command, syntax, digest)
  return [sent, forDisk({ digest: 7, text: { c: sent }, shell: { c: syntax } }).text.c]
})))
"""


def sent(command, syntax="bash"):
    return shell_text.without_content(command, syntax, partial(digest, key="key"))


def saved(command, syntax="bash"):
    return shell_text.for_disk({"digest": 7, "text": {"c": sent(command, syntax)}, "shell": {"c": syntax}})["text"]["c"]


def charge(command):
    """What the budget is charged. A file that may be a script has no name in a saved command."""
    script = read(command, stays=True)
    unnamed = {change.path for change in script.changes if not change.sure or change.path.startswith("%")}
    return [path for path in script.writes if path not in unnamed], len(unnamed), script.heredocs, script.sleeps


def test_the_bus_carries_no_content():
    assert [command for command in CONTENT if "SECRET" in sent(command)] == []
    assert "SECRET" not in sent("Set-Content a @'\nSECRET\n'@", "other")


def test_a_command_without_content_crosses_the_bus_as_it_is():
    for command in ("echo start && TOKEN=x make -j4 'a b' 2>&1 | tail", "sed -n 1,5p a\nrm -rf b", "echo $((1<<2))"):
        assert sent(command) == command


def test_commands_that_differ_only_in_their_content_stay_apart():
    assert read(sent("python - <<E\nslow()\nE")).key != read(sent("python - <<E\nfast()\nE")).key


def test_a_file_holds_no_argument_but_the_paths_of_writes():
    assert [command for command in CONTENT + ARGUMENTS if "SECRET" in saved(command)] == []
    assert saved("TOKEN=x make -j4 > build.log && cd src && rm a.py") == "_= %70 _ > build.log && cd src && rm a.py"
    assert "SECRET" not in saved("pass>SECRET", "typed") + saved("rm SECRET", "other")


def test_a_call_that_does_not_name_its_commands_is_saved_without_text():
    assert shell_text.for_disk({"call": "c", "text": {"command": "ls"}, "salt": "s", "found": []}) == {"call": "c"}


@pytest.mark.parametrize("rewrite", [sent, saved])
def test_the_budget_is_charged_as_for_the_whole_command(rewrite):
    commands = [*SEEN, *HEREDOCS, *CONTENT, *ARGUMENTS[:9]]
    if rewrite is saved:  # an expansion is dropped whole, and an open quote goes with its word
        commands = [
            each for each in commands if each not in ('echo "${x:-$(touch new.txt)}"', 'touch new.txt; echo "open')
        ]
    assert [(each, rewrite(each)) for each in commands if charge(rewrite(each)) != charge(each)] == []


def test_every_program_that_the_reader_knows_is_kept():
    assert {name for name in writers._WRITERS if " " not in name} <= shell_text.PATH_TAKERS | shell_text.EDITORS
    assert programs._WRAPPERS.keys() == shell_text.WRAPPERS.keys()


def test_past_a_limit_the_statements_before_it_are_kept():
    for rest in ("echo " + "$(" * 1000, "echo " + "a " * 100_000):
        assert sent(f"touch a\n{rest} <<E\nSECRET\nE") == "touch a\n"


def test_javascript_rewrites_every_command_as_python_does():
    draw = random.Random(1)
    parts = [part for command in COMMANDS for part in command.split(" ")]
    jumbled = [" ".join(draw.choices(parts, k=draw.randint(1, 12))) for _ in range(1500)]
    asked = [(command, "bash") for command in COMMANDS] + [("é😀" * 40 + " <<E\n" + "é😀" * 99, "bash")]
    asked += [(command, draw.choice(["bash", "bash", "typed", "other"])) for command in jumbled]
    command = [program("node"), "--input-type=module", "--eval", TWIN]
    answers = json.loads(
        subprocess.check_output(command, cwd=Path(__file__).parents[1], input=json.dumps(asked).encode())
    )

    for each, answer in zip(asked, answers, strict=True):
        assert answer == [sent(*each), saved(*each)], each
