"""What begins a prompt, and so a fresh budget and cap."""

import json

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import subagent, write
from tests.support.waiting import until

BUDGET = "[budget]\nmax_files = 2"
PERSON = """
import { existsSync, readFileSync, rmSync } from 'node:fs'

// Calls what the web GUI calls when a person answers late, or types in a subagent's view.
export function apply(ctx) {
  setInterval(() => {
    if (!existsSync('person.json')) return
    const { session, call, child, text } = JSON.parse(readFileSync('person.json', 'utf8'))
    rmSync('person.json')
    const answers = [{ id: 'q', selected: [], custom: text }]
    if (call) return ctx.get('userQuestions').answer(ctx.get('agents').get(session), call, { answers })
    const to = { parentSessionId: session, childSessionId: child, mode: 'continuable', delivery: 'queue' }
    const typed = { ...to, requestId: 'r1', content: [{ type: 'text', text }] }
    ctx.get('subagents').prompt(typed, AbortSignal.timeout(60_000))
  }, 20).unref()
  ctx.on('user-questions/request', ({ signal }) =>
    new Promise((_, fail) => signal.addEventListener('abort', () => fail(signal.reason))))
}
"""


def files(folder):
    return "".join(sorted(path.name for path in folder.iterdir()))


@pytest.fixture
def person(dsh):
    def act(**fields):
        draft = dsh.home / "person.json"
        draft.write_text(json.dumps(fields))
        draft.rename(dsh.workspace / "person.json")

    act.patch = dsh.plugin("person", PERSON)
    return act


def test_a_late_answer_to_a_question_is_a_prompt(guard, dsh, model, person, tmp_path):
    guard.configure(BUDGET)
    timed = tmp_path / "timed.yml"
    row = {"id": "ask", "name": "@deepseek-ai/dsh-tool-ask-user", "config": {"mode": "timed", "timeout": 1}}
    timed.write_text(json.dumps([{"insert": [row]}]))
    ask = calls(("ask_user_question", {"questions": [{"id": "q", "question": "More?"}]}))
    steps = [ask, calls(write("a"), write("b")), Reply("waiting"), calls(write("c"))]
    result = dsh.sdk([timed, person.patch]).run(model.script("work", steps))

    person(session=result.session_id, call="call_1", text="yes")
    assert [(turn["prompt"], turn["blocked"]) for turn in guard.turns(2)] == [(1, 0), (2, 0)]
    assert files(dsh.workspace) == "abc"


def test_a_subagent_given_new_work_has_a_fresh_budget_and_the_new_prompts_cap(guard, dsh, model, person):
    guard.configure(BUDGET)

    def child_turns(count):
        until(lambda: sum(bool(turn["parent"]) for turn in guard.turns()) >= count, f"{count} turns")
        until(lambda: not guard.ask("sessions")["prompts"], "the parent's turn")
        return [turn for turn in guard.turns() if turn["parent"]]

    rounds = [step for names in ("abX", "cdY", "efZ") for step in (calls(*map(write, names)), Reply("written"))]
    session = dsh.sdk([person.patch]).start_session()
    session.run(model.script("delegate", [calls(subagent(model.script("write files", rounds)))]))
    child = child_turns(1)[0]["session"]

    session.run(model.script("more", [calls(("send_message", {"agent_id": child, "message": "Write two more."}))]))
    child_turns(2)
    person(session=session.id, child=child, text="And two more.")

    assert [(turn["prompt"], turn["blocked"]) for turn in child_turns(3)] == [(1, 1), (2, 1), (3, 1)]
    assert files(dsh.workspace) == "abcdef"
