"""Loads a session's state, and tracks the prompt and the tree of subagents that it belongs to."""

import msgspec

from policies.events import Context, Grant, Mode, WindowsRead
from policies.facts import Facts
from policies.policy import Scope
from policies.units import remember
from sidecar.days import Days
from sidecar.engine.logged_spend import LoggedSpend
from sidecar.engine.profiles import Profile, Profiles
from sidecar.engine.state import JobState, TreeState
from sidecar.engine.state import OpenCall as OpenCall
from sidecar.engine.state import SessionState as SessionState
from sidecar.engine.windows import NO_WINDOWS, HostState
from sidecar.protocol import wire
from sidecar.store import Store
from sidecar.store.keys import ENGINE, prompt_key, state_key
from sidecar.store.pause import Pause
from sidecar.store.states import Row

NO_GRANT = Grant()
GRANTS_KEPT = 8
KEYS_KEPT = 128
SOURCES_KEPT = 16
LATE = "late/"
"""Before a session's id: the row that follows its earlier turns, when their events come after a later turn's."""


class SharedState:
    """What is the same for all sessions at any moment."""

    days: Days
    profiles: Profiles

    def __init__(self, store: Store) -> None:
        self.store = store
        self.facts = Facts()
        self.logged_spend = LoggedSpend()
        self.pause: Pause | None = None
        """The pause that holds for everyone."""


class Session:
    """One session of one host, for the length of a batch."""

    __slots__ = ("_shared", "host", "host_state", "id", "late", "profile", "rows", "state", "tree")

    profile: Profile
    tree: TreeState
    host_state: HostState

    def __init__(self, around: SharedState, host: str, session: str, row: Row, *, late: bool = False) -> None:
        self._shared, self.host, self.id, self.late = around, host, session, late
        self.state = row.get(ENGINE, SessionState)
        self.rows: dict[Scope, Row] = {"session": row}

    @classmethod
    async def open(cls, around: SharedState, host: str, session: str) -> "Session":
        opened = cls(around, host, session, await around.store.row(state_key("session", host, session)))
        await opened._settle()
        return opened

    def row(self, scope: Scope) -> Row:
        """Returns the session's row of state for a scope. It may not be loaded until the policies are about to run."""
        row = self.rows.get(scope)
        if row is None:
            row = self.rows[scope] = self._shared.store.cache.row(self._key(scope))
        return row

    def touch(self, scope: Scope) -> None:
        """Marks a row to be written at the next commit."""
        self._shared.store.cache.changed.add(self.rows[scope])

    def context(self, at: int = 0) -> Context:
        """Returns the context for an event, as of the session's latest event unless another time is given."""
        state, tree, at = self.state, self.tree, at or self.state.at
        mode: Mode = self.profile.rules.settings.mode
        if mode == "enforce" and (pause := self.pause):
            mode = "caps-only" if pause.keep_caps else "paused"
        return Context(
            session=self.id,
            turn=state.turn,
            at=at,
            mono=state.mono,
            day=self._shared.days.of(at),
            parent=state.parent,
            project=state.project,
            changes=tree.changes,
            edits=tree.edits,
            facts=self._shared.facts,
            origin=self.profile.origin,
            root=state.root or self.id,
            prompt=state.prompt,
            job=state.job,
            grant=tree.grants.get(state.prompt, NO_GRANT),
            mode=mode,
            windows=self.host_state.binding(self.profile.origin.harness, state, tree, at),
            clock_time=self._shared.days.clock_time,
        )

    @property
    def pause(self) -> Pause | None:
        """Returns the pause that holds for this session. Of two, the one that lifts more."""
        own, shared = self.tree.pause, self._shared.pause
        return own if own and own.holds(self.state.at) and (not shared or shared.keep_caps) else shared

    @property
    def halted(self) -> bool:
        return self.tree.halt is not None and self.state.prompt <= self.tree.halt.prompt

    def place_in(self, source: str) -> int:
        """Returns how far a source's events have been taken, or with no source the session's log."""
        return self.state.places.get(source, 0) if source else self.state.place

    def advance_to(self, event: wire.Event) -> None:
        state = self.state
        if event.source:
            state.places = remember(state.places, event.source, event.place, SOURCES_KEPT)
        else:
            state.place = event.place
        self.touch("session")

    def is_copy(self, event: wire.Event) -> bool:
        """Notes an event's key, and returns whether it came before. A question that is awaited is never a copy."""
        state = self.state
        if event.key in state.keys:
            return not isinstance(event, wire.Question) or event.expired
        state.keys = (*state.keys[1 - KEYS_KEPT :], event.key)
        self.touch("session")
        return False

    def take_windows(self, event: wire.Windows) -> WindowsRead | None:
        """Stores a reply's readings, and returns the policies' event if it told anything."""
        read, share = self.host_state.take(self.profile.origin.harness, self.state, event)
        if not self.late and (read or not event.readings):
            self.tree.read_in_prompt = self.state.prompt if read else NO_WINDOWS
            self.touch("tree")
        if read:
            self.touch("host")
        return WindowsRead(self.context(), read, share, event.overage) if read or event.overage else None

    async def announce(self, event: wire.Session) -> None:
        """Applies a `session` event. The first fixes the session's tree and project; the rest may change later."""
        state, around = self.state, self._shared
        state.workspace, state.windows = event.workspace, event.platform == "windows"
        state.home = event.home
        state.harness, state.abilities = event.harness, None if event.abilities is None else frozenset(event.abilities)
        if event.job != state.job:
            state.job, state.job_settings = event.job, ""
            if event.job:
                job = (await around.store.row(state_key("job", self.host, event.job))).get(ENGINE, JobState)
                state.job_settings = msgspec.json.encode(job.settings).decode()
        if not state.root:
            state.root, state.parent = event.parent or self.id, event.parent
            state.project = event.project or event.workspace
            if event.parent:
                parent = (await Session.open(around, self.host, event.parent)).state
                state.root, state.project = parent.root or event.parent, parent.project or state.project
                state.prompt, state.prompt_at = parent.prompt, parent.prompt_at
        self.touch("session")
        self.rows = {"session": self.rows["session"]}
        await self._settle()
        self._note_sharing()

    def begin_prompt(self, *, by_person: bool) -> None:
        if self.state.prompt > self.tree.shared and not (self.late or self.state.parent):
            self._shared.store.cache.dropped.add(self._key("prompt"))
        self.tree.prompts = max(self.tree.prompts, self.state.prompt) + 1
        if by_person and self.tree.next_grant:
            self.tree.grants = remember(self.tree.grants, self.tree.prompts, self.tree.next_grant, GRANTS_KEPT)
            self.tree.next_grant = None
        self.touch("tree")
        self._enter_prompt(self.tree.prompts, self.state.at)

    async def join_prompt(self) -> bool:
        """Moves a subagent that is given new work into its parent's prompt. False if it is there already."""
        parent = (await Session.open(self._shared, self.host, self.state.parent or self.id)).state
        if parent.prompt <= self.state.prompt:
            return False
        self._enter_prompt(parent.prompt, parent.prompt_at)
        self._note_sharing()
        return True

    async def keep_unfinished_turn(self) -> None:
        """Copies the session's row as it is in a turn whose end is missing, in case the rest of that turn comes."""
        store = self._shared.store
        row = await self._late_row()
        row.values = {owner: msgspec.Raw(msgspec.msgpack.encode(v)) for owner, v in self.rows["session"].values.items()}
        store.cache.changed.add(row)
        store.cache.evictable.add(row.key)

    async def is_of_earlier_turn(self, event: wire.Event) -> bool:
        """Returns whether an event with a lower turn number is late, rather than of a count that began again.

        An earlier time shows that it is late. A later one shows nothing, since the clock may have been put back.
        A process that numbers its events never displaces a later turn that is still heard from: the session was
        resumed in another, which went on with the count.
        """
        if event.at < self.state.turn_at:
            return True
        match event:
            case wire.Session() | wire.TurnStart():
                return bool(event.source and self.state.bridge)
            case wire.TurnEnd() | wire.ToolCall(expired=True):
                return True
            case wire.ToolDone():
                return event.call not in self.state.calls
        row = await self._late_row()
        self._shared.store.cache.evictable.add(row.key)
        unfinished = row.get(ENGINE, SessionState)
        return unfinished.running and unfinished.turn == event.turn

    async def for_late_events(self) -> "Session":
        """Returns a stand-in session for late events of earlier turns, which count without changing this turn."""
        row = await self._late_row()
        if not row.get(ENGINE, SessionState).root:
            cleared = {"turn": 0, "running": False, "calls": {}, "shells": {}, "prompt": 0, "waiting": ""}
            row.values[ENGINE] = msgspec.structs.replace(self.state, **cleared)
        earlier = Session(self._shared, self.host, self.id, row, late=True)
        await earlier._settle()
        return earlier

    def release(self) -> None:
        """Lets the session's rows leave the cache, since it needs no memory between turns."""
        self._shared.store.cache.evictable.update((self.rows["session"].key, self._key("tree"), self._key("prompt")))

    async def _late_row(self) -> Row:
        return await self._shared.store.row(state_key("session", self.host, LATE + self.id))

    def _note_sharing(self) -> None:
        if self.state.parent and self.state.prompt > self.tree.shared:
            self.tree.shared = self.state.prompt
            self.touch("tree")

    def _enter_prompt(self, number: int, at: int) -> None:
        self._shared.store.cache.evictable.add(self._key("prompt"))
        self.rows.pop("prompt", None)
        self.state.prompt, self.state.prompt_at = number, at

    async def _settle(self) -> None:
        state, around = self.state, self._shared
        tree = self.rows["tree"] = around.store.cache.row(self._key("tree"))
        host = self.row("host")
        await around.store.load()
        self.tree, self.host_state = tree.get(ENGINE, TreeState), host.get(ENGINE, HostState)
        job = state.job_settings if state.job else None
        self.profile = around.profiles.of(self.host, state.harness, state.abilities, state.project, job)

    def _key(self, scope: Scope) -> str:
        state = self.state
        root = state.root or self.id
        if scope == "prompt":
            return prompt_key(self.host, root, state.prompt)
        name = root if scope == "tree" else state.project if scope == "project" else state.job if scope == "job" else ""
        return state_key(scope, self.host, name)
