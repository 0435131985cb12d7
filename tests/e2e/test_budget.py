from pathlib import Path

import pytest

from sidecar.demo.model import calls
from sidecar.demo.tools import bash, subagent, write
from tests.support.dsh import EDITOR_PATCH, denied, outputs
from tests.support.repository import make_repository


def test_of_14_new_files_12_exist_and_the_next_message_has_a_fresh_budget(broker, guard, dsh, model):
    session = dsh.sdk().start_session()
    first = session.run(model.script("scaffold", [calls(*(write(f"f{n}.txt") for n in range(14)))]))

    assert len(list(dsh.workspace.iterdir())) == 12
    assert denied(first) == [False] * 12 + [True] * 2
    assert "files would reach 13/12" in outputs(first)[12]
    assert "files would reach 13/12" in str(model.requests[-1]["messages"])

    second = session.run(model.script("the rest", [calls(write("f12.txt"), write("f13.txt"))]))
    assert denied(second) == [False, False]
    assert [turn["denials"] for turn in guard.turns(2)] == [{"budget": 2}, {}]


def test_the_editor_tool_counts_and_paths_follow_the_current_directory(guard, dsh, model):
    guard.configure("[budget]\nmax_files = 2")
    (dsh.workspace / "sub").mkdir()

    def editor(command, path, **more):
        return calls(("str_replace_editor", {"command": command, "path": str(dsh.workspace / path), **more}))

    steps = [
        calls(write("a")),
        editor("create", "sub/b", file_text="x"),
        calls(("working_directory", {"cd": "sub"})),
        calls(write("b", "again")),
        calls(write("a")),
        editor("create", "c", file_text="x"),
        editor("view", "a"),
    ]
    result = dsh.sdk([EDITOR_PATCH]).run(model.script("go", steps))
    assert denied(result) == [False, False, False, False, True, True, False]
    assert (dsh.workspace / "sub/b").read_text() == "again"


def test_calls_nested_in_a_script_count_against_the_budget_but_not_as_the_turns_calls(sandbox, guard, dsh, model):
    code = "for (let n = 0; n < 14; n++) await tools.write({file_path: `f${n}`, content: 'x'})"
    script = ("run_code", {"code": code, "description": "Write files"})
    dsh.headless_with_run_code(model.script("go", [calls(script)]))

    assert "files would reach 13/12" in str(model.requests[-1]["messages"])
    assert len(list(dsh.workspace.iterdir())) == 12
    [turn] = guard.turns(1)
    assert (turn["toolCalls"], turn["blocked"]) == (1, 1)


def test_a_full_budget_holds_through_the_shell(sandbox, guard, dsh, model):
    guard.configure("[budget]\nmax_files = 1")
    (dsh.workspace / "old.txt").write_text("a")
    writes = ["echo x | tee new.txt", "sed -i s/a/b/ old.txt", "echo x > new.txt"]
    harmless = ["echo x > /dev/null 2>&1", "echo '> new.txt'", "echo more >> first.txt"]
    result = dsh.sdk().run(model.script("go", [calls(write("first.txt"), *map(bash, writes + harmless))]))

    assert denied(result) == [False] + [True] * 3 + [False] * 3
    assert {file.name: file.read_text() for file in dsh.workspace.iterdir()} == {
        "old.txt": "a",
        "first.txt": "x\nmore\n",
    }


@pytest.mark.parametrize(("scope", "files"), [("turn", 20), ("prompt", 12)])
def test_a_subagent_has_its_own_budget_unless_the_scope_is_the_prompt(guard, dsh, model, scope, files):
    guard.configure(f'[budget]\nscope = "{scope}"')
    task = model.script("the child's part", [calls(*(write(f"child{n}") for n in range(10)))])
    dsh.headless(model.script("go", [calls(*(write(f"parent{n}") for n in range(10)), subagent(task))]))

    assert len(list(dsh.workspace.iterdir())) == files


def test_git_counts_a_folder_and_frees_what_it_ignores_and_what_the_prompt_made(sandbox, guard, dsh, model):
    guard.configure("[budget]\nmax_files = 2")
    make_repository(dsh.workspace)
    steps = [bash("rm -rf a b c d e"), write("new/1"), write("new/2"), write("3"), bash("rm -rf node_modules new")]
    result = dsh.sdk().run(model.script("tidy", [calls(step) for step in steps]))

    assert denied(result) == [True, False, False, True, False]
    assert "files would reach 349/2" in outputs(result)[0]
    assert sorted(path.name for path in dsh.workspace.iterdir()) == [".git", ".gitignore", *"abcde"]


def test_what_is_typed_into_a_terminal_counts(sandbox, guard, dsh, model):
    guard.configure("[budget]\nmax_files = 2")
    (dsh.workspace / "sub").mkdir()
    typed = [("terminal_send", {"sessionId": "pty-1", "text": f"echo x > f{n}"}) for n in range(5)]
    polls = [("terminal_read", {"sessionId": "pty-1"})] * 6
    steps = [("terminal_open", {"type": "shell", "cwd": "sub"}), *typed[:2], write("sub/f0"), *typed[2:], *polls]
    result = dsh.sdk([Path(__file__).parents[1] / "support/terminal.patch.yml"]).run(
        model.script("go", [calls(step) for step in steps])
    )

    assert denied(result) == [False] * 4 + [True] * 3 + [False] * 6
    assert sorted(path.name for path in (dsh.workspace / "sub").iterdir()) == ["f0", "f1"]


def test_a_shell_that_keeps_its_directory_is_followed(sandbox, guard, dsh, model):
    guard.configure("[budget]\nmax_files = 2")
    steps = []
    for folder in (dsh.workspace / name for name in "abcde"):
        folder.mkdir()
        steps += [calls(("bash", {"command": command})) for command in (f"cd {folder}", "echo x > index.js")]
    dsh.sdk(profile="sdk-minimal").run(model.script("go", steps))

    assert sorted(path.parent.name for path in dsh.workspace.rglob("index.js")) == ["a", "b"]
