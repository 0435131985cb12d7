from sidecar_protect import POLICY

from policies.commands import Deny, Stop
from policies.testing import Trial


def test_a_second_try_stops_the_turn_and_a_new_prompt_starts_again():
    trial = Trial(POLICY, patterns=["*.pem"], max_tries=2)
    assert trial.call("write", {"file_path": "notes.md", "content": "x"}) == ()

    [denial] = trial.call("write", {"file_path": "keys/site.pem", "content": "x"})
    assert denial == Deny("keys/site.pem is protected. This call did not run. Ask the person to change it.")
    [stop] = trial.call("bash", {"command": "rm keys/site.pem"})
    assert isinstance(stop, Stop)

    trial.prompt()
    assert trial.state.tries == 0
