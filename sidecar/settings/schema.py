"""The daemon's own settings. Each policy brings its table with it."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, cast
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, convert, to_builtins
from msgspec.structs import replace

from policies import spend, watch
from policies.builtin import BUILT_IN
from policies.guards import step_gate
from policies.policy import Policy, T, Table
from policies.tools import Tool
from policies.traits import Traits
from sidecar.errors import SidecarError
from sidecar.settings.checks import HIDDEN, is_secret

URL_PATTERN = r"^(mqtts?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?/?)?\Z"
LOGIN_PATTERN = r"^[A-Za-z0-9_.@-]{1,64}\Z"
PREFIX_PATTERN = r"^[A-Za-z0-9_.-]{1,64}(/[A-Za-z0-9_.-]{1,64}){0,7}\Z"

Port = Annotated[int, Meta(ge=1, le=65535)]
Days = Annotated[int, Meta(ge=1, le=36500)]
Rate = Annotated[float, Meta(ge=0, le=1e6)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the settings file that belongs to no policy."""


class Broker(Section, frozen=True):
    port: Port = 18830
    url: Annotated[str, Meta(pattern=URL_PATTERN, description="mqtt://HOST:PORT or mqtts://HOST:PORT, no login")] = ""
    username: Annotated[str, Meta(pattern=LOGIN_PATTERN, description="up to 64 letters, digits and _.@-")] = "sidecar"
    password_file: str = ""
    ca_file: str = ""
    prefix: Annotated[str, Meta(pattern=PREFIX_PATTERN, description="topic levels of letters, digits and _.-")] = "dsh"


class Bridge(Section, frozen=True):
    deadline_ms: Annotated[int, Meta(ge=10, le=60_000)] = 1000
    on_failure: Literal["allow", "deny"] = "allow"


class Retention(Section, frozen=True):
    record_days: Days = 400
    idle_session_days: Days = 90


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
    off_peak: Annotated[float, Meta(ge=0, le=1)] = 1.0
    """The share of these rates that is paid outside DeepSeek's peak hours."""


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
    bridge: Bridge = Bridge()
    retention: Retention = Retention()
    log: Log = Log()
    metrics: Metrics = Metrics()
    prices: Prices = Prices()
    tools: dict[str, Tool] = {}


class Settings(Core, frozen=True):
    """All the settings: the daemon's own, the policies that are loaded, and their tables."""

    policies: tuple[Policy[Any, Any], ...] = BUILT_IN
    tables: dict[str, Table] = {}
    overridden: frozenset[str] = frozenset()
    """In resolved settings: the keys, as `budget.max_files`, that an override or a job has set."""

    def resolve(self, host: str, traits: Traits, project: str, job: Mapping[str, Any] | None = None) -> "Settings":
        """The settings for one session. `job` holds values by dotted key. Equal results are one object."""
        if not job:
            return self
        tables = dict(self.tables)
        for dotted, value in job.items():
            name, key = dotted.split(".")
            tables[name] = convert(to_builtins(tables[name]) | {key: value}, type(tables[name]))
        return replace(self, tables=tables, overridden=frozenset(job))

    def shown_table(self, policy: Policy[Any, Any]) -> dict[str, Any]:
        """A policy's settings as they may be stored or printed, with no secret in them."""
        table = to_builtins(self.table(policy))
        return {key: HIDDEN if is_secret(key, value) else value for key, value in table.items()}

    def alert_topics(self) -> frozenset[str]:
        """The topics of the alerts that are sent to the person."""
        notify = self.table(watch.POLICY)
        return frozenset(notify.on if notify.sends else ())

    def refuses_unpriced(self) -> bool:
        return self.table(spend.POLICIES["global"]).unpriced == "stop"

    def table(self, policy: Policy[T, Any]) -> T:
        """A policy's settings."""
        return cast(T, self.tables.get(policy.table_name)) or policy.settings()

    def is_built_in(self, policy: Policy[Any, Any]) -> bool:
        """False for a policy from another package."""
        return any(policy is own for own in BUILT_IN)

    def tools_for(self, traits: Traits) -> dict[str, Tool]:
        """A harness's tools, with those of `[tools]` added or put in their place."""
        return traits.tools | self.tools

    def exempt_for(self, traits: Traits) -> frozenset[str]:
        """The tools of a harness that are neither counted nor denied."""
        return frozenset(self.table(step_gate.POLICY).exempt + traits.exempt)

    def zone(self) -> ZoneInfo:
        """The time zone of days and months: the one that is set, or this machine's."""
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
        """Every setting, laid out as in the file. Those that are not set are None."""
        core = {name: getattr(self, name) for name in Core.__struct_fields__}
        tables = {policy.table_name: self.table(policy) for policy in self.policies}
        return cast(dict[str, Any], to_builtins(core | tables))
