"""What docs/policies.md shows is what the model and the person read."""

import doctest
import re

from sidecar.demo.tools import bash, read, write
from sidecar.settings import parse
from tests.support.dsh import ROOT

MANUAL = (ROOT / "docs/policies.md").read_text()


def test_the_texts_are_exact(rig):
    said = [rig.session("cut").cut_off(in_call=True).text]

    writer = rig.session("writer")
    writes = [writer.call(write(f"f{n}.txt")) for n in range(1, 14)]
    said += [writes[12].text, *writes[8].notices]

    def retries(session):
        for _ in range(7):
            session.step(text_chars=20)
            answer = session.call(read("missing"), "error", "no such file")
        return answer.text

    stubborn = rig.session("stubborn")
    said.append(retries(stubborn))
    stopped = stubborn.step().text
    rig.configure('[guards]\nretry_match = "tool"\n[spend]\nmax_usd_per_day = 1')
    said.append(retries(rig.session("strict")))

    builder = rig.session("builder")
    builder.call(bash("make all"), ms=75_000)
    said += [builder.call(bash("make all")).text, stopped]

    builder.step(output=750_000)
    said += [*builder.step(output=250_000).notices, builder.step().text]

    shown = re.findall(r"(?s)```text\n(.*?)```", MANUAL)
    assert [text.split() for text in shown] == [text.split() for text in said]


def test_every_key_is_described():
    settings = parse("")
    keys = {key for policy in settings.policies for key in settings.table(policy).__struct_fields__}
    assert {key for key in keys if f"`{key}`" not in MANUAL} == set()


def test_the_shell_example_runs():
    example = doctest.DocTestParser().get_doctest(MANUAL, {}, "policies.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
