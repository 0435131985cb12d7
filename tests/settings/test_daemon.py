import signal

from sidecar.demo.model import calls
from sidecar.demo.tools import write
from tests.support.dsh import denied
from tests.support.waiting import listening, until


def test_invalid_settings_refuse_start_up(sidecar):
    sidecar.configure("[budget]\nmax_files = -1\nmax_byte = 5")

    done = sidecar.cli("run", check=False, timeout=60)

    assert done.returncode == 1
    assert f"{sidecar.paths.settings}: budget.max_files = -1 is not allowed; use a whole number from 1" in done.stderr
    assert "budget.max_byte = 5 is not a known key (did you mean max_bytes?)" in done.stderr
    assert "Traceback" not in done.stderr
    assert not listening(sidecar.port)


def test_the_last_good_settings_stay_in_force_until_the_file_is_mended(guard, dsh, model):
    harness = dsh.sdk()

    def admitted(name):
        prompt = model.script(name, [calls(*(write(f"{name}{n}.txt") for n in range(4)))])
        return denied(harness.run(prompt)).count(False)

    guard.configure("[budget]\nmax_files = 2")
    assert admitted("a") == 2

    for broken in ("[budget]\nmax_file = 3", "[budget\n", 'mode = "observe"\n[budget]\nmax_files = 0'):
        guard.configure(broken)
    assert admitted("b") == 2
    causes = [entry["cause"] for entry in guard.logged("settings_refused")]
    assert len(causes) == 3
    assert f"{guard.paths.settings}: budget.max_files = 0 is not allowed" in causes[-1]

    guard.configure("\ufeff# 改好了\r\n\r\n[budget]\r\nmax_files = 3\r")
    assert admitted("c") == 3
    assert guard.ask("ping")["settings_error"] == ""


def test_a_change_of_broker_waits_for_a_restart_and_the_rest_does_not(sidecar):
    login = sidecar.start().login()
    sidecar.paths.settings.write_text('mode = "observe"\n[broker]\nport = 1\n')

    assert until(lambda: sidecar.logged("restart_needed"))[0]["tables"] == ["broker"]
    sidecar.login = lambda: login
    assert sidecar.ask("ping")["status"]["mode"] == "observe"


def test_a_hangup_reloads(sidecar):
    sidecar.start().process.send_signal(signal.SIGHUP)
    until(lambda: sidecar.logged("settings_reloaded"))
    assert sidecar.running
