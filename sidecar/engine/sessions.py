"""What the engine keeps of a session, and the rows of state that the session shares in."""

from msgspec import Struct

from policies.contract import ChangeCount
from policies.events import Call
from policies.policy import Scope
from sidecar.protocol import wire
from sidecar.store import Store
from sidecar.store.keys import ENGINE, prompt_key, state_key
from sidecar.store.states import Row


class OpenCall(Struct, gc=False, array_like=True):
    """A call that was asked about and has not ended."""

    call: Call
    denied_by: tuple[str, ...] = ()


class SessionState(Struct, gc=False, omit_defaults=True):
    """The engine's own value in a session's row."""

    root: str = ""
    """The session at the top of its tree. Empty until the session is announced."""
    parent: str | None = None
    project: str = ""
    workspace: str = ""
    windows: bool = False
    prompt: int = 0
    turn: int = 0
    running: bool = False
    at: int = 0
    mono: int = 0
    calls: dict[str, OpenCall] = {}
    harness: str = ""
    """Empty, as `abilities` is None, if the bridge declared none."""
    abilities: frozenset[str] | None = None


class Session:
    """One session of one host, for the length of a batch."""

    __slots__ = ("_store", "host", "id", "rows", "state", "tree")

    def __init__(self, store: Store, host: str, session: str, row: Row) -> None:
        self._store, self.host, self.id = store, host, session
        self.state = row.get(ENGINE, SessionState)
        self.rows: dict[Scope, Row] = {"session": row}
        self.tree: ChangeCount

    @classmethod
    async def open(cls, store: Store, host: str, session: str) -> "Session":
        opened = cls(store, host, session, await store.row(state_key("session", host, session)))
        await opened._join_tree()
        return opened

    def row(self, scope: Scope) -> Row:
        """It may not be loaded until the policies are about to run."""
        row = self.rows.get(scope)
        if row is None:
            row = self.rows[scope] = self._store.cache.row(self._key(scope))
        return row

    def touch(self, scope: Scope) -> None:
        """Has a row written at the next commit."""
        self._store.cache.changed.add(self.rows[scope])

    async def announce(self, event: wire.Session) -> None:
        """The first announcement fixes the session's tree and project."""
        state = self.state
        state.workspace, state.windows = event.workspace, event.platform == "windows"
        state.harness, state.abilities = event.harness, None if event.abilities is None else frozenset(event.abilities)
        self.touch("session")
        if state.root:
            return
        state.root, state.parent, state.project = event.parent or self.id, event.parent, event.workspace
        if event.parent:
            parent = (await Session.open(self._store, self.host, event.parent)).state
            state.root, state.prompt = parent.root or event.parent, parent.prompt
            state.project = parent.project or event.workspace
        self.rows = {"session": self.rows["session"]}
        await self._join_tree()

    def next_prompt(self) -> None:
        self._store.cache.resting.add(self._key("prompt"))
        self.rows.pop("prompt", None)
        self.state.prompt += 1

    def rest(self) -> None:
        """Lets its rows leave the cache: between turns a session needs no memory."""
        self._store.cache.resting.update((self.rows["session"].key, self._key("tree"), self._key("prompt")))

    async def _join_tree(self) -> None:
        row = self.rows["tree"] = await self._store.row(self._key("tree"))
        self.tree = row.get(ENGINE, ChangeCount)

    def _key(self, scope: Scope) -> str:
        root = self.state.root or self.id
        if scope == "prompt":
            return prompt_key(self.host, root, self.state.prompt)
        return state_key(scope, self.host, self.state.project if scope == "project" else root)
