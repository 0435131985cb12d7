"""Policies from other packages, with the example really installed."""

import subprocess
import sys

import msgspec
import pytest

from policies.events import Reset
from policies.policy import Policy, Table
from policies.testing import Trial
from sidecar.demo.model import calls
from sidecar.demo.tools import write
from tests.replay.logs import Log
from tests.support.dsh import ROOT, denied, outputs, stop_message

EXAMPLE = ROOT / "examples/protect"
ODD = """
from msgspec import Struct
from policies.events import ToolCall
from policies.policy import Policy, Table

class State(Struct, frozen=True):
    pass

POLICY = {}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    flags = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, "--target", folder, EXAMPLE], check=True)
    return folder


@pytest.fixture
def installed(sidecar, site):
    sidecar.env["PYTHONPATH"] = str(site)
    return sidecar


@pytest.fixture
def odd(sidecar, tmp_path):
    """Replays a log under a package whose policy is the given expression."""

    def replay(policy):
        (tmp_path / "odd.py").write_text(ODD.format(policy))
        info = tmp_path / "odd-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: odd\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[dsh_sidecar.policies]\nodd = odd:POLICY\n")
        sidecar.configure('plugins = ["odd"]\n[budget]\nmax_files = 1')
        log = Log().prompt().step(write("a"), write("b")).end().save(tmp_path / "logs")
        return sidecar.cli("replay", log, "--json", check=False, env={"PYTHONPATH": str(tmp_path)})

    return replay


def test_the_example_acts_only_once_it_is_named_and_then_like_a_built_in_policy(installed, dsh, model):
    installed.cli("install")
    installed.start()
    harness = dsh.sdk()
    assert denied(harness.run(model.script("unnamed", [calls(write("a.lock"))]))) == [False]

    installed.configure('plugins = ["protect"]\n[protect]\nmax_tries = 2')
    steps = [calls(write("b.lock")), calls(write("b.txt")), calls(write("sub/.env")), calls(write("never.txt"))]
    result = harness.run(model.script("named", steps))
    assert denied(result) == [True, False, True]
    assert "b.lock is protected" in outputs(result)[0]
    assert stop_message(result) == "Stopped after 2 tries to change protected files."
    assert sorted(file.name for file in dsh.workspace.iterdir()) == ["a.lock", "b.txt"]
    assert installed.turns(2)[1]["denials"] == {"protect": 2}

    harness.close()
    replayed = [(c["policy"], c["command"]) for c in installed.json("replay")]
    assert replayed == [("protect", "deny"), ("protect", "deny"), ("protect", "stop")]


def test_the_example_s_own_test_passes_and_the_docs_show_both(installed, tmp_path):
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLE / "test_protect.py"]
    assert "1 passed" in subprocess.run(command, env=installed.env, cwd=tmp_path, capture_output=True, text=True).stdout
    page = (ROOT / "docs/extending.md").read_text()
    assert (EXAMPLE / "sidecar_protect.py").read_text() in page
    assert (EXAMPLE / "test_protect.py").read_text() in page


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('plugins = ["protcet"]', "use the policies installed here: protect"),
        ('plugins = ["protect"]\n[protect]\nmax_tries = 0', "protect.max_tries = 0 is not allowed"),
        ('plugins = ["protect"]\n[protect]\npattern = []', "did you mean patterns?"),
        ("[protect]\nmax_tries = 1", "protect = {...} is not a known key"),
    ],
)
def test_a_slip_in_a_package_s_settings_refuses_start_up(installed, toml, message):
    installed.configure(toml)
    refused = installed.cli("run", check=False, timeout=60)
    assert refused.returncode == 1 and message in refused.stderr


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("1 / 0", "failed to load: ZeroDivisionError"),
        ("'a policy'", "has to be a Policy"),
        ("Policy('budget', print, Table, State, (ToolCall,))", '"budget" is taken'),
        ("Policy('odd', print, Table, State, [ToolCall])", "a tuple of event classes"),
        ("Policy('odd', print, Table, State, (ToolCall,), 'turn')", "its scope has to be one of"),
    ],
)
def test_a_package_that_breaks_the_interface_is_refused_with_the_cause(odd, policy, message):
    refused = odd(policy)
    assert refused.returncode == 1 and message in refused.stderr and "Traceback" not in refused.stderr


def test_a_policy_that_raises_in_replay_is_named_and_the_others_go_on(odd):
    done = odd("Policy('odd', lambda *_: 1 / 0, Table, State, (ToolCall,))")
    assert msgspec.json.decode(done.stdout)["policy"] == "budget"
    assert "ZeroDivisionError" in done.stderr and "the odd policy was left out of 2 of the events" in done.stderr


def test_the_helper_catches_bad_settings_and_state_that_is_altered_in_place():
    class State(msgspec.Struct, frozen=True):
        prompts: list[int] = []

    policy = Policy("leaky", lambda _, state, event: (state.prompts.append(1) or state, ()), Table, State, (Reset,))
    with pytest.raises(msgspec.ValidationError, match="enable"):
        Trial(policy, enable=True)
    assert Trial(policy).call(*write("not asked for")) == ()
    with pytest.raises(AssertionError, match="altered its state in place"):
        Trial(policy).prompt()
