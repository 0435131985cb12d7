import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from policies.shell import Script, read


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("pytest -q", "pytest"),
        ("cd /repo && make test", "make"),
        ('cd "$HOME/a b"; ./bin/g++ x.cc', "g++"),
        ("TOKEN='a secret' KEY=$(cat key) python3.12 x.py", "python3.12"),
        ("export TOKEN=secret && source .venv/bin/activate && pytest", "pytest"),
        ("sudo -u secret -p secret env -u secret A=secret nohup timeout -k 5 60 nice -n 3 cargo build", "cargo"),
        ("sudo --unknown secret make", "sudo"),
        ("env -S 'secret x'", "env"),
        ("time make", "make"),
        ("# a comment\n(cd web && npm test) | tail", "npm"),
        ("> secret make", "make"),
        ("<<E cat\nsecret\nE", "cat"),
        ("for secret in secret; do curl x; done", "curl"),
        ("case secret in secret) ls;; esac", "ls"),
        ('"$VENV/bin/ruff" check', "ruff"),
        ("cd /repo", "cd"),
        ("TOKEN=secret", ""),
        ("TOKENS=(secret secret)", ""),
        ("$TOOL secret", ""),
        ("'two words' secret", ""),
        ("x" * 41, ""),
        ("", ""),
    ],
)
def test_program_is_the_first_real_one_and_never_an_argument(command, program):
    assert read(command).program == program


@pytest.mark.parametrize(
    ("command", "head"),
    [
        ("  make \t test\n", "make test"),
        ("cd /repo && make test", "make test"),
        ("cd '/a && b'&&make test", "make test"),
        ("cd /a\\ b && make test", "make test"),
        (f"cd /{'long/' * 40} && ls", "ls"),
        ("cd /repo; make && ls", "cd /repo; make && ls"),
        ("cdk deploy && ls", "cdk deploy && ls"),
        ("echo" + "   word" * 50, ("echo" + " word" * 50)[:80]),
    ],
)
def test_head_is_80_collapsed_characters_past_a_leading_cd(command, head):
    assert read(command).head == head


@pytest.mark.parametrize(
    "command",
    [
        "sleep 5",
        "make && /bin/sleep $N",
        "until curl x; do sleep 1; done",
        "timeout 9 sleep 5",
        "x=$(sleep 1)",
        "timeout 60 bash -c 'while true; do sleep 1; done'",
    ],
)
def test_sees_sleep_as_a_command(command):
    assert read(command).sleeps


@pytest.mark.parametrize(
    "command",
    ["echo sleep 5", "echo 'a; sleep 5'", "ls # ; sleep 5", "cat <<E\nsleep 5\nE", "sleepy", "bash -c 'echo sleep'"],
)
def test_does_not_see_sleep_in_text(command):
    assert not read(command).sleeps


@pytest.mark.parametrize(
    ("command", "program", "sleeps"),
    [
        ("Get-ChildItem > out.txt", "Get-ChildItem", False),
        (r"cd C:\repo; .\bin\build.exe; start-sleep -Seconds 5", "build.exe", True),
        ("while ($true) { sleep 1 }", "while", True),
        ("Write-Output 'a; Start-Sleep 5'", "Write-Output", False),
        ("$env:TOKEN = 'secret'; rm a.txt", "", False),
    ],
)
def test_powershell_has_a_program_and_sleeps_but_no_writes(command, program, sleeps):
    assert replace(read(command, bash=False), key=0) == Script(program, command, sleeps)


@pytest.mark.parametrize(
    ("command", "writes"),
    [
        ("touch b ./a b; rm a", ("b", "a")),
        ("cd .. && touch a //tmp//b", ("../a", "/tmp/b")),
        ("cd / && touch a dev/null", ("/a",)),
        ("echo | sudo -u root tee /etc/motd", ("/etc/motd",)),
        ("sed -i '' s/a/b/ file", ("file",)),
        ("rm -r build/", ("build",)),
        ("cp -r src copy/", ("copy",)),
        ("cp a maybe-a-directory", ("maybe-a-directory",)),
        ("if test -f a; then touch b; else touch c; fi", ("b", "c")),
    ],
)
def test_names_paths_as_written_without_looking_at_the_disk(command, writes):
    assert read(command).writes == writes


@pytest.mark.parametrize("command", ["python3 <<E > out\nx\nE", "cat a <<E > out\nx\nE", "cat <<E 2> out\nx\nE"])
def test_a_here_document_that_goes_elsewhere_has_no_bytes(command):
    script = read(command)
    assert (script.writes, script.heredocs) == (("out",), ())


@pytest.mark.parametrize("megabytes", [1, 4])
def test_counts_a_huge_here_document(megabytes):
    body = "é > $(x)\n" * 100_000 * megabytes
    script = read(f"cat > big <<'E'\n{body}E\ntouch after")
    assert (script.writes, script.heredocs) == (("big", "after"), (("big", megabytes * 1_000_000),))


@pytest.mark.parametrize(
    "filler",
    ['echo "one more line of it" >> log.txt\n' * 5_400, 'python3 -c "' + 'print(\\"hello\\")\n' * 12_000 + '"\n'],
    ids=["statements", "string"],
)
def test_reads_a_200_kb_command_to_its_end(filler):
    assert len(filler) > 200_000
    assert read(filler + "touch last").writes[-1] == "last"


@pytest.mark.parametrize(
    ("opener", "closer"),
    [("$(", ")"), ("( ", " )"), ("{ ", "; }"), ("if a; then ", "; fi"), ('"${a:-', '}"'), ("$((", "))")],
)
def test_keeps_what_came_before_a_statement_nested_10000_deep(opener, closer):
    assert read(f"touch first; {opener * 10_000}touch deep{closer * 10_000}").writes == ("first",)


def test_reads_nesting_up_to_the_limit():
    assert read("echo " + '"$(' * 32 + "touch deep" + ')"' * 32).writes == ("deep",)
    assert read("echo " + '"$(' * 33 + "touch deep" + ')"' * 33).writes == ()


@pytest.mark.parametrize("link", ["true && ", "a | b | c && "])
def test_reads_a_long_chain(link):
    assert read("cd a && " + link * 2_000 + "touch last").writes == ("a/last",)


def test_returns_the_first_1000_writes():
    names = tuple(f"file{n}" for n in range(1_500))
    assert read("touch " + " ".join(names)).writes == names[:1_000]


def test_never_names_a_file_that_the_size_limit_cut_short():
    command = "touch first\n#".ljust(4 * 1024 * 1024 - len("\ntouch sec"), "x") + "\ntouch second"
    assert read(command).writes == ("first",)


PIECES = [
    *" \n\t;&|()<>{}[]'\"`\\$#=~*!/\0\ud800é",
    *(
        "rm ",
        "cp ",
        "cd ",
        "tee ",
        "sed -i ",
        "sudo ",
        "bash -c ",
        "a ",
        "..",
        "-t ",
        "> f",
        "<<E",
        "\nE\n",
        "$(",
        "f() ",
    ),
    *(
        "if ",
        "; then ",
        "; fi",
        "for a ",
        "while ",
        "; do ",
        "; done",
        "case a in ",
        ";;",
        " esac",
        "function ",
        " && ",
    ),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans())
def test_any_text_gives_a_well_formed_script(text, bash):
    script = read(f"> first\n{text}", bash=bash)
    assert re.fullmatch(r"[\w.+-]{0,40}", script.program)
    assert len(script.head) <= 80
    assert len(set(script.writes)) == len(script.writes)
    assert dict(script.heredocs).keys() <= set(script.writes)
