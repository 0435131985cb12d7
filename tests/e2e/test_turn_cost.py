import re

from sidecar.demo.model import calls
from sidecar.demo.tools import write
from tests.support.dsh import events, outputs, said_by

TIME = r"[\d.]+m?s"
OTHER_PLUGIN = """
export const inject = ['tools']
export function apply(ctx) {
  const output = { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }
  ctx.tools.register({
    name: 'turn_cost', description: 'Theirs', parameters: { type: 'object' }, output, execute: async () => 'theirs',
  })
}
"""


def turn_cost(**arguments):
    return "turn_cost", arguments


def test_the_model_reads_its_turns_and_days_and_is_told_of_bad_arguments_and_an_absent_daemon(guard, dsh, model):
    guard.configure('timezone = "UTC"\n[budget]\nmax_files = 1')
    session = dsh.sdk().start_session()
    session.run(model.script("work", [calls(write("a"), write("b"))]))
    turns, days = outputs(session.run(model.script("ask", [calls(turn_cost(turns=5), turn_cost(days=2))])))

    running, finished, advice = turns.splitlines()
    assert re.fullmatch(r"Turn 2 \(running\): .*; 120 tokens; estimated cost \$0\.\d+; denied calls: 0\.", running)
    assert re.fullmatch(
        rf"Turn 1 \(completed\): {TIME} = model {TIME} \(2 calls\) \+ tools {TIME} \(1 call\) \+ idle {TIME}; "
        rf"240 tokens; estimated cost \$0\.\d+; 1 file changed; "
        rf"slowest tool: write {TIME}; denied calls: 1 \(budget 1\)\.",
        finished,
    )
    assert advice == f"Advice, from turn 1: {guard.turns()[0]['suggestion']}"
    assert days.startswith("The last 2 days (UTC), all sessions, finished turns: 1 active day; 1 turn in ")

    bad = session.run(
        model.script("bad", [calls(turn_cost(turns=11), turn_cost(weeks=1), turn_cost(days="9" * 10**5))])
    )
    assert [text.split(". ")[0] for text in outputs(bad)] == [
        "Error: turns must be a whole number up to 10, not 11",
        "Error: there is no argument 'weeks'",
        "Error: the arguments are too long",
    ]

    guard.stop()
    away = session.run(model.script("away", [calls(turn_cost())]))
    assert re.fullmatch(r"Error: dsh-sidecar has no figures now: .+\. Carry on without them\.", *outputs(away))
    assert events(away, "turn/end")[-1]["reason"]["kind"] == "completed"


def test_another_plugins_tool_of_the_same_name_leaves_the_guards_whole(guard, dsh, model):
    guard.configure("[budget]\nmax_files = 1")
    harness = dsh.sdk(patches=[dsh.plugin("turnkeeper", OTHER_PLUGIN)])
    result = harness.run(model.script("go", [calls(turn_cost(), write("a"), write("b"))]))

    answer, _, denial = outputs(result)
    assert answer == "theirs" or answer.startswith("Turn 1 (running)")
    assert "files would reach 2/1" in denial
    assert said_by(result, "sidecar") == []
