"""`doctor` and `config` report what is really in force."""

import json

from sidecar.demo.model import Reply
from sidecar.demo.tools import write
from tests.doctor.test_doctor import only, troubles
from tests.support.dsh import said_by, stop_message
from tests.support.sidecar import Sidecar
from tests.team.conftest import Team
from tests.team.test_join import join

PATIENT = "bridge.deadline_ms = 20000\n"


def test_an_unpriced_model_under_a_cap_is_told_of_and_can_be_refused(guard, dsh, model):
    capped = f"{PATIENT}spend.max_usd_per_day = 2\n"
    guard.configure(capped)
    harness = dsh.sdk(model="home-made")
    costly = Reply("", (write("a"),), usage={"input_tokens": 3000, "output_tokens": 300})

    result = harness.run(model.script("go", [costly, Reply("done")]))

    assert "knows no price for home-made" in "".join(said_by(result, "sidecar"))
    assert "warn: no price is known for home-made" in only(troubles(guard, "--quick"), "prices")

    guard.configure(f'{capped}spend.unpriced = "stop"')
    asked = len(model.requests)
    assert "home-made has no known price" in stop_message(harness.run("more"))
    assert len(model.requests) == asked

    guard.configure(f'{capped}spend.unpriced = "stop"\nprices.models.home-made = {{input = 1, output = 1}}')
    assert harness.run(model.script("finish", [Reply("done")])).finish_reason == "completed"
    assert not troubles(guard, "--quick")


def test_receivers_that_cannot_be_read_fail(sidecar):
    sidecar.configure('notify.urls_file = "absent"')
    assert "absent: cannot read it" in troubles(sidecar)["notify"]


def test_a_joined_host_is_shown_the_limits_on_it_and_nothing_of_others(tmp_path, sidecar):
    toml = 'notify.urls = ["json://127.0.0.1:1/hunter2"]\nspend.max_usd_per_day = 50\n'
    for host, cap in (("alice", 3), ("bob", 7)):
        toml += f'[[override]]\nhost = "{host}"\nspend.max_usd_per_host_day = {cap}\n'
        toml += f'[[override]]\nhost = "{host}"\nproject = "{tmp_path}"\nbudget.max_files = {cap}\n'
    with Team(tmp_path / "mosquitto") as team, Sidecar(tmp_path / "server", team) as server:
        server.configure(toml)
        server.start()
        join(sidecar, team)
        sidecar.configure("spend.max_usd_per_day = 1")

        shown = sidecar.cli("config")
        [resolved] = sidecar.json("config", "--project", tmp_path)
        findings = {finding["check"]: finding for finding in sidecar.json("doctor")}

        assert "max_usd_per_day = 50.0 # from the file" in shown.stdout
        assert "max_usd_per_host_day = 3.0 # from override 1" in shown.stdout
        assert resolved["budget"]["max_files"] == 3
        assert "has no effect" in shown.stderr
        assert "has no effect" in findings["settings"]["detail"]
        assert "spend.max_usd_per_host_day = 3" in findings["limits"]["detail"]
        everything = shown.stdout + json.dumps([resolved, findings])
        assert not [secret for secret in ("hunter2", "bob", team.password_file.name + '"') if secret in everything]
        assert "the daemon's own login" in sidecar.cli("config", "--host", "bob", check=False).stderr
        assert "has no effect" in sidecar.cli("config", "set", "budget.max_files", 99, check=False).stderr
