from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import bash, edit, read, write
from tests.support.dsh import outputs

SECRET = "planted-s3cr3t-0d5f"


def test_a_planted_secret_turns_up_in_no_log_or_data_file(sandbox, guard, dsh, model):
    guard.configure('[log]\nlevel = "debug"\n[guards]\nslow_learn_ms = 500\nslow_block_ms = 500')
    (dsh.workspace / ".env").write_text(f"KEY={SECRET}\n")
    failing = bash(f"TOKEN={SECRET} ls --password={SECRET}")
    slow = bash(f"timeout 0.6 tail -f .env; echo {SECRET}")
    steps = [
        Reply(f"I see {SECRET}", (read(".env"), write("a.txt", SECRET), edit("a.txt", SECRET, SECRET * 2))),
        calls(bash(f"cat .env; cat > b.txt <<EOF\n{SECRET}\nEOF"), ("grep", {"pattern": SECRET, SECRET: 1})),
        calls(failing, failing, failing, slow, slow, write("big.txt", SECRET * 20_000)),
        Reply(SECRET, cut_off=True),
    ]
    result = dsh.sdk().run(model.script(f"My key is {SECRET}", steps))
    guard.turns(2)
    guard.kill()  # which leaves the write-ahead log, with every version of each page

    assert SECRET in outputs(result)[3]
    assert {"retry", "slow", "budget", "continue"} <= {decision["policy"] for decision in guard.decisions()}
    data = [path for top in (guard.home, guard.dsh_home / "sidecar") for path in top.rglob("*") if path.is_file()]
    assert guard.home / "sidecar.db-wal" in data
    for file in (*data, guard.log_file):
        assert SECRET.encode() not in file.read_bytes(), file
    assert guard.login().password not in guard.log_file.read_text()
    assert {file.stat().st_mode & 0o777 for file in data} == {0o600}
