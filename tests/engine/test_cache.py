from sidecar.demo.tools import write
from sidecar.protocol import wire


def cached(rig):
    return {key.partition("/")[0] for key in rig.store.cache._rows}


def test_a_session_takes_no_memory_between_turns_and_keeps_its_counts(rig):
    rig.configure('[budget]\nmax_files = 1\nscope = "prompt"')
    session = rig.session()
    session.step(output=10)
    end = session.event(wire.TurnEnd, reason="completed")
    session.turn += 1
    rig.send(end, session.event(wire.TurnStart), session.event(wire.Message, kind="person"))
    session.call(write("a"))
    assert cached(rig) == {"global", "host", "project", "tree", "prompt", "session"}

    session.end()
    assert cached(rig) == {"global", "host", "project"}
    assert session.begin().call(write("b")).denied
