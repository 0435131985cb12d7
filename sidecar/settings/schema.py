"""Declares the keys, types and defaults of `sidecar.toml`. Each policy declares its own table."""

from collections.abc import Mapping
from datetime import date
from functools import cached_property
from typing import Annotated, Any, Literal, cast
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, json, to_builtins
from msgspec.structs import force_setattr, replace

from policies import spend, watch
from policies.builtin import BUILT_IN
from policies.guards import step_gate
from policies.policy import Policy, T, Table
from policies.tools import Tool
from policies.traits import Traits
from sidecar.errors import SidecarError
from sidecar.protocol.checkpoints import CheckpointSettings
from sidecar.settings.checks import without_secrets
from sidecar.settings.keys import nest
from sidecar.settings.layers import JOB, Layer, Stack, beyond_a_host
from sidecar.settings.overrides import ON_FAILURE, Checker, Override, dotted_values
from sidecar.settings.patterns import split

RESOLVED = 4096
NEED_RESTART = ("broker", "store", "metrics")
ADDRESS = r"mqtts?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?/?"
URL_PATTERN = rf"^({ADDRESS}(, ?{ADDRESS}){{0,15}})?\Z"
DATABASE_PATTERN = r"^(postgres(ql)?://(?![^/@]*:[^/]*@)(?!\S*[?&]password=)\S*)?\Z"
LOGIN_PATTERN = r"^[A-Za-z0-9_.@-]{1,64}\Z"
PREFIX_PATTERN = r"^[A-Za-z0-9_.-]{1,64}(/[A-Za-z0-9_.-]{1,64}){0,7}\Z"

BrokerUrl = Annotated[str, Meta(pattern=URL_PATTERN, description="mqtt://HOST:PORT or mqtts://HOST:PORT, no login")]
Port = Annotated[int, Meta(ge=1, le=65535)]
Days = Annotated[int, Meta(ge=1, le=36500)]
Rate = Annotated[float, Meta(ge=0, le=1e6)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the settings file that belongs to no policy."""


class Broker(Section, frozen=True):
    port: Port = 18830
    url: BrokerUrl | tuple[BrokerUrl, ...] = ""
    """Several addresses are a list, or one text with commas. Once read, it is always that text."""
    username: Annotated[str, Meta(pattern=LOGIN_PATTERN, description="up to 64 letters, digits and _.@-")] = "sidecar"
    password_file: str = ""
    ca_file: str = ""
    prefix: Annotated[str, Meta(pattern=PREFIX_PATTERN, description="topic levels of letters, digits and _.-")] = "dsh"

    def __post_init__(self) -> None:
        if not isinstance(self.url, str):
            force_setattr(self, "url", ",".join(filter(None, self.url)))


class Database(Section, frozen=True):
    """The `[store]` table. With no URL the store is SQLite, in the data folder."""

    url: Annotated[
        str, Meta(pattern=DATABASE_PATTERN, description="postgresql://USER@HOST:PORT/DATABASE, no password")
    ] = ""
    password_file: str = ""


class Bridge(Section, frozen=True):
    deadline_ms: Annotated[int, Meta(ge=10, le=60_000)] = 1000
    on_failure: Literal["allow", "deny"] = "allow"


class Retention(Section, frozen=True):
    record_days: Days = 36500
    idle_session_days: Days = 90


class HarnessLogs(Section, frozen=True):
    enabled: bool = True
    interval_ms: Annotated[int, Meta(ge=100, le=86_400_000)] = 30_000


class Log(Section, frozen=True):
    level: Literal["debug", "info", "warning", "error"] = "info"


class Metrics(Section, frozen=True):
    enabled: bool = False
    host: Annotated[str, Meta(min_length=1, description="an address to listen on")] = "127.0.0.1"
    port: Port = 18831


class Price(Section, frozen=True):
    """A model's price, in US dollars for a million tokens. Cached ones cost `input` unless they have a rate."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None
    """For a write that is kept for an hour. Without it, `cache_write`."""
    off_peak: Annotated[float, Meta(ge=0, le=1)] = 1.0
    """The share of these rates that is paid outside DeepSeek's peak hours."""
    search: Rate | None = None
    """US dollars for each web search that the provider runs."""
    tiers: dict[str, Rate] = {}
    """How many times these rates each service tier costs."""


class Prices(Section, frozen=True):
    holidays: tuple[date, ...] = ()
    models: dict[str, Price] = {}


class Core(Section, frozen=True):
    """The settings file without the policies' tables."""

    mode: Literal["enforce", "observe"] = "enforce"
    reset_at: Literal["prompt", "turn"] = "prompt"
    timezone: str = ""
    plugins: tuple[str, ...] = ()
    broker: Broker = Broker()
    store: Database = Database()
    bridge: Bridge = Bridge()
    checkpoints: CheckpointSettings = CheckpointSettings()
    retention: Retention = Retention()
    harness_logs: HarnessLogs = HarnessLogs()
    log: Log = Log()
    metrics: Metrics = Metrics()
    prices: Prices = Prices()
    tools: dict[str, Tool] = {}


class Settings(Core, frozen=True, dict=True):
    """All the settings: the daemon's own, the policies that are loaded, and their tables."""

    policies: tuple[Policy[Any, Any], ...] = BUILT_IN
    tables: dict[str, Table] = {}
    overrides: tuple[Override, ...] = ()
    written: frozenset[str] = frozenset()
    """The keys, as `budget.max_files`, that the file sets outside its overrides."""
    sources: dict[str, str] = {}
    """In resolved settings: where each value comes from that is neither the file's nor the usual default."""
    overridden: frozenset[str] = frozenset()
    """In resolved settings: the keys that an override or a job has set."""
    held: dict[str, str] = {}
    """The keys whose value in the file waits for a person to accept it, each with the session that may have set it."""

    def resolve(self, host: str, traits: Traits, project: str, job: Mapping[str, Any] | None = None) -> "Settings":
        """Returns one session's settings, the same object for the same matches. It does no I/O, and never raises.

        `job` holds values by dotted key, which have passed `check_job`.
        """
        remote, parts = host != self.broker.username, split(project) if project else None
        matched = [each for each in self.overrides if each.matches(host, traits.name, parts, remote=remote)]
        defaults = {key: value for key, value in traits.defaults.items() if key not in self.written}
        if not (matched or defaults or job):
            return self
        identity = json.encode([[each.number for each in matched], defaults and traits.name, job and (job, remote)])
        if identity not in self._resolved:
            if len(self._resolved) >= RESOLVED:
                self._resolved.clear()
            layers = [Layer(each.name, each.values) for each in matched]
            layers.append(Layer(JOB, dotted_values(job or {}), restricted=remote))
            self._resolved[identity] = self._under(Layer(f"the default for {traits.name}", defaults), layers)
        return self._resolved[identity]

    @cached_property
    def _resolved(self) -> dict[bytes, "Settings"]:
        return {}

    def _under(self, defaults: Layer, layers: list[Layer]) -> "Settings":
        stack = Stack(self._all_tables(), [defaults, *layers])
        return replace(
            self,
            mode=stack.own.get("mode", self.mode),
            bridge=replace(self.bridge, on_failure=stack.own.get(ON_FAILURE, self.bridge.on_failure)),
            tables=stack.tables,
            overrides=(),
            sources=stack.sources,
            overridden=frozenset(key for key, source in stack.sources.items() if source != defaults.source),
        )

    def _all_tables(self) -> dict[str, Table]:
        return {policy.table_name: self.table(policy) for policy in self.policies}

    def check_job(self, values: Mapping[str, Any], *, operator: bool) -> None:
        """Raises SidecarError unless a job may set these values. Call it on the settings resolved for its host."""
        tables = self._all_tables()
        found = list(Checker(tables, matchers=False).problems(nest(values)))
        if not found and not operator:
            found = [message for _, message in beyond_a_host(dotted_values(values), tables)]
        if found:
            raise SidecarError("\n".join(found))

    def sets_anything(self) -> bool:
        return bool(self.written or self.overrides)

    def shown_table(self, policy: Policy[Any, Any]) -> dict[str, Any]:
        """Returns a policy's settings with no secret in them, to be stored or printed."""
        return cast(dict[str, Any], without_secrets(to_builtins(self.table(policy))))

    def alert_topics(self) -> frozenset[str]:
        """Returns the topics of the alerts that are sent to the person."""
        notify = self.table(watch.POLICY)
        return frozenset(notify.on if notify.sends else ())

    def refuses_unpriced(self) -> bool:
        """Tells whether some sessions are stopped at a model with no price."""
        modes = [each.values.get("spend.unpriced") for each in self.overrides]
        return "stop" in (self.table(spend.POLICIES["global"]).unpriced, *modes)

    def estimates_unpriced(self) -> bool:
        """Tells whether a request to a model with no price is charged an estimate."""
        return self.table(spend.POLICIES["global"]).unpriced != "alert"

    def table(self, policy: Policy[T, Any]) -> T:
        """Returns a policy's settings."""
        return cast(T, self.tables.get(policy.table_name)) or policy.settings()

    def is_built_in(self, policy: Policy[Any, Any]) -> bool:
        """Tells whether a policy is one of ours, and not a plugin."""
        return any(policy is own for own in BUILT_IN)

    def tools_for(self, traits: Traits) -> dict[str, Tool]:
        """Returns a harness's tools, with those of `[tools]` added or put in their place."""
        return traits.tools | self.tools

    def exempt_for(self, traits: Traits) -> frozenset[str]:
        """Returns the tools of a harness that are neither counted nor denied."""
        return frozenset(self.table(step_gate.POLICY).exempt + traits.exempt)

    def zone(self) -> ZoneInfo:
        """Returns the time zone of days and months: the one that is set, or this machine's."""
        if self.timezone:
            return ZoneInfo(self.timezone)
        from tzlocal import get_localzone

        try:
            return get_localzone()
        except (LookupError, ValueError) as error:
            raise SidecarError(
                f"cannot tell this machine's time zone ({error}); set timezone in sidecar.toml"
            ) from None

    def in_force(self) -> dict[str, Any]:
        """Returns every setting, laid out as in the file. Those that are not set are None."""
        core = {name: getattr(self, name) for name in Core.__struct_fields__}
        overrides = {"override": [each.as_written() for each in self.overrides]} if self.overrides else {}
        return cast(dict[str, Any], to_builtins(core | self._all_tables() | overrides))
