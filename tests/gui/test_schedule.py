"""Schedules, which only `dsh web` runs."""

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import write
from tests.gui.web import PATIENT


def test_each_scheduled_run_is_a_prompt(guard, gui, model):
    guard.configure(f"{PATIENT}[budget]\nmax_files = 2")
    schedule = calls(("schedule_create", {"title": "Write", "prompt": "Write a file", "after_seconds": 1}))
    runs = [step for name in "abc" for step in (calls(write(name)), schedule, Reply("written"))]
    del runs[-2]
    gui.open()
    gui.send(model.script("every second", [schedule, Reply("scheduled"), *runs]))

    turns = guard.turns(4)
    assert [(turn["prompt"], turn["blocked"], turn["errors"]) for turn in turns] == [(n, 0, 0) for n in (1, 2, 3, 4)]
