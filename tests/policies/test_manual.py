"""What docs/policies.md shows is what the model and the person read."""

import doctest
import re

from policies.calls import Loss
from sidecar.demo.tools import bash, read, write
from sidecar.protocol import wire
from sidecar.settings import parse
from tests.support.dsh import ROOT

MANUAL = (ROOT / "docs/policies.md").read_text()


def test_the_texts_are_exact(rig):
    said = [rig.session("cut").cut_off(in_call=True).text]

    writer = rig.session("SESSION")
    said.append([writer.call(write(f"f{n}.txt")) for n in range(1, 14)][-1].text)

    sweeper = rig.session("sweeper")
    sweep = sweeper.ask(bash("make format"))
    sweeper.send(wire.Changes, call=sweep.call, paths=[f"f{n}" for n in range(70)], more=700, undo="3f9a01c2")
    sweeper.finish(sweep)
    said += sweeper.step().notices

    said.append(rig.session("cleaner").ask(bash("git clean -fdx"), losses=[Loss("too_large", "data.db")]).text)

    stubborn = rig.session("stubborn")
    for _ in range(7):
        stubborn.step(text_chars=20)
        stubborn.call(read("missing"), "error", "no such file")
    said.append(stubborn.step().text)

    rig.configure("[spend]\nmax_usd_per_day = 1")
    spender = rig.session("spender")
    spender.step(output=1_000_000)
    stop = spender.step()
    said.append(f"{stop.text} {stop.remedy.removeprefix('dsh-sidecar: ')}")

    shown = re.findall(r"(?s)```text\n(.*?)```", MANUAL)
    assert [text.split() for text in shown] == [text.split() for text in said]


def test_every_key_is_described():
    settings = parse("")
    keys = {key for policy in settings.policies for key in settings.table(policy).__struct_fields__}
    pages = MANUAL + (ROOT / "docs/unattended.md").read_text()
    assert {key for key in keys if f"`{key}`" not in pages} == set()


def test_the_shell_example_runs():
    example = doctest.DocTestParser().get_doctest(MANUAL, {}, "policies.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
