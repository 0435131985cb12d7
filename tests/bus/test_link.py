"""The Python link and the drainer, against a real daemon."""

import asyncio
import json
import signal
import stat
import time

import pytest

from sidecar.errors import SidecarError
from sidecar.host.link import spool_folder
from sidecar.host.link.drainer import drain
from sidecar.host.link.link import Link
from sidecar.protocol import wire

PATIENT_MS = 30_000


def event(kind, /, session="s", turn=1, **fields):
    return kind(session=session, turn=turn, at=round(time.time() * 1000), mono=0, **fields)


def begin(link, **where):
    link.report(event(wire.Session, workspace="/repo", **where))
    link.report(event(wire.TurnStart, **where))


def spend(link, calls, **where):
    for _ in range(calls):
        link.report(event(wire.ModelDone, model="m", input=1, **where))


def end(link, **where):
    link.report(event(wire.TurnEnd, reason="completed", **where))


def write(n, **where):
    arguments = {"text": {"file_path": f"secret{n}"}, "sizes": {"content": 1}}
    return event(wire.ToolCall, id=0, call=f"c{n}", tool="write", digest=n, **arguments, **where)


def totals(sidecar):
    return [(turn["reason"], turn["tokens"]["total"], turn["incomplete"]) for turn in sidecar.turns()]


async def soon(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def test_questions_and_queries_are_answered_and_no_spool_is_left(sidecar, tmp_path):
    async def scene():
        async with Link(sidecar.login(), tmp_path / "spool", PATIENT_MS) as link:
            begin(link)
            answers = await asyncio.gather(*(link.ask(write(n)) for n in range(13)))
            assert [commands[-1].command for commands in answers] == ["allow"] * 12 + ["deny"]
            assert (await link.query("ping"))["status"]["up"] and link.status.up
            with pytest.raises(SidecarError):
                await link.query("no such query")
            end(link)
            await link.drained()

    sidecar.start()
    asyncio.run(scene())
    assert totals(sidecar) == [("completed", 0, False)]
    assert spool_folder.waiting(tmp_path / "spool") == (0, 0)


def test_a_session_does_not_wait_behind_the_backlog_of_another(sidecar, tmp_path):
    async def scene():
        async with Link(sidecar.login(), tmp_path / "spool", PATIENT_MS) as link:
            await link.started()
            sidecar.kill()
            await soon(lambda: link.fault)
            begin(link)
            spend(link, 14_000)
            assert await link.ask(write(0)) == link.fault
            end(link)
            assert spool_folder.next_abandoned(tmp_path / "spool") is None
            sidecar.start()
            await soon(lambda: not link.fault)
            begin(link, session="other")
            assert (await link.ask(write(1, session="other")))[-1].command == "allow"
            assert totals(sidecar) == []
            await link.drained()
            await soon(lambda: spool_folder.waiting(tmp_path / "spool") == (0, 0))
            assert totals(sidecar) == [("completed", 14_000, False)]

    sidecar.start()
    asyncio.run(scene())


def test_a_spool_is_private_and_counts_once_though_some_of_it_had_arrived(sidecar, tmp_path):
    folder = tmp_path / "spool"

    async def leave():
        async with Link(sidecar.login(), folder, PATIENT_MS) as link:
            await link.started()
            sidecar.process.send_signal(signal.SIGSTOP)
            begin(link)
            spend(link, 3000)
            assert "did not answer" in await link.ask(write(0), 100)
            end(link)
            begin(link, turn=2)
            spend(link, 7, turn=2)

    async def drain_twice():
        return await asyncio.gather(drain(sidecar.login(), folder), drain(sidecar.login(), folder))

    sidecar.start()
    asyncio.run(leave())
    [file] = folder.iterdir()
    content = file.read_text()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, file)] == [0o700, 0o600]
    assert "secret" not in content and '"tool":"write"' in content
    file.write_text(content + '{"n":9999,"ev')

    sidecar.process.send_signal(signal.SIGCONT)
    assert any(asyncio.run(drain_twice()))
    assert totals(sidecar) == [("completed", 3000, False), ("interrupted", 7, True)]
    assert not list(folder.iterdir())


def test_a_damaged_line_marks_the_record_and_a_full_folder_keeps_an_outline(sidecar, tmp_path, monkeypatch):
    folder, losses = tmp_path / "spool", []

    async def leave(session):
        async with Link(sidecar.login(), folder, 1) as link:
            link.on_loss = losses.append
            begin(link, session=session)
            await link.ask(write(0, session=session))
            spend(link, 5, session=session)
            end(link, session=session)

    asyncio.run(leave("damaged"))
    [file] = folder.iterdir()
    lines = file.read_text().splitlines()
    assert json.loads(lines[-2])["event"]["type"] == "model_done"
    file.write_text("\n".join([*lines[:-2], "\0\0\0", lines[-1], ""]))
    monkeypatch.setattr(spool_folder, "MAX_BYTES", spool_folder.FILE_BYTES)
    asyncio.run(leave("outlined"))
    assert len(losses) == 1 and "has reached its limit" in losses[0]

    assert asyncio.run(drain(sidecar.start().login(), folder))
    assert totals(sidecar) == [("completed", 4, True), ("completed", 0, True)]
    assert [turn["lostEvents"] for turn in sidecar.turns()] == [1, 5]


def test_a_question_that_is_left_no_time_does_not_stop_the_guarding_of_other_sessions(sidecar, tmp_path):
    async def scene():
        async with Link(sidecar.login(), tmp_path / "spool", PATIENT_MS) as link:
            await link.started()
            for session in ("hurried", "other"):
                begin(link, session=session)
            sidecar.process.send_signal(signal.SIGSTOP)
            assert "did not answer within 1 ms" in await link.ask(write(0, session="hurried"), 1)
            sidecar.process.send_signal(signal.SIGCONT)
            assert [command.command for command in await link.ask(write(1, session="other"))] == ["allow"]

    sidecar.start()
    asyncio.run(scene())


def test_each_source_counts_once_whatever_its_times_and_a_skipped_number_marks_the_record(sidecar, tmp_path):
    def turn(number, at, places):
        stamp = {"session": "s", "turn": number, "at": at, "mono": at, "source": f"process {number}"}
        steps = [wire.ModelDone(**stamp, place=place, model="m", input=1) for place in places]
        return [wire.TurnStart(**stamp, place=1), *steps, wire.TurnEnd(**stamp, place=5, reason="completed")]

    async def scene():
        async with Link(sidecar.login(), tmp_path / "spool", PATIENT_MS) as link:
            now = round(time.time() * 1000)
            for event in [*turn(1, now, (2, 3, 4)), *turn(2, now - 600_000, (2, 4))] * 2:
                link.report(event)
            await link.drained()

    sidecar.start()
    asyncio.run(scene())
    assert totals(sidecar) == [("completed", 2, True), ("completed", 3, False)]
