from sidecar.demo.model import calls
from sidecar.demo.tools import write
from tests.support.dsh import denied


def join(host, team, *flags, **options):
    login = ("--username", "alice", "--password-file", team.password_file, "--ca-file", team.ca_file)
    return host.cli("install", "--url", team.url, *login, *flags, **options)


def test_a_joined_host_is_guarded_over_tls_by_the_teams_settings(team, server, sidecar, dsh, model):
    server.configure("[budget]\nmax_files = 2")
    assert join(sidecar, team).stderr == ""

    result = dsh.sdk().run(model.script("go", [calls(write("a"), write("b"), write("c"))]))

    assert denied(result) == [False, False, True]
    assert [(row["host"], row["policy"]) for row in server.decisions()] == [("alice", "budget")]
    assert {finding["check"]: finding["status"] for finding in sidecar.json("doctor")}["round_trip"] == "ok"
    assert not sidecar.paths.store.exists()


def test_a_wrong_login_installs_nothing(team, server, sidecar):
    refused = join(sidecar, team, "--username", "carol", check=False)

    assert refused.returncode == 1
    assert "refused the login carol" in refused.stderr
    assert not (sidecar.dsh_home / "sidecar").exists()


def test_a_certificate_that_is_not_trusted_is_named_by_the_command_and_the_bridge(
    team, server, sidecar, dsh, model, other_ca_file
):
    warning = join(sidecar, team, "--ca-file", other_ca_file).stderr
    assert "is not trusted: self-signed certificate" in warning
    assert "--ca-file" in warning

    done = dsh.headless(model.script("go", [calls(write("a"))]))

    assert "dsh-sidecar is not guarding" in done.stderr
    assert "certificate" in done.stderr
    assert server.turns() == []
