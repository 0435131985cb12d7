"""Serves Prometheus metrics. They are read from the daemon's counters when scraped, so they slow no decision."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from policies.units import NANO
from sidecar.daemon.decision_log import DecisionLog
from sidecar.daemon.runtime import Runtime
from sidecar.errors import SidecarError


class _Counters(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def collect(self) -> Iterator[Metric]:
        runtime, logged = self._runtime, self._runtime.decision_log
        for name, meaning, count in (
            ("questions", "Questions answered.", logged.questions),
            ("turns", "Turns added to the ledger.", logged.turns),
            ("unchecked_calls", "Calls that ran with no answer from the daemon.", logged.unchecked),
            ("refused_frames", "Frames that were malformed or past a limit.", runtime.intake.refusals),
            ("store_failures", "Batches that the store could not take.", runtime.intake.store_failures),
        ):
            yield CounterMetricFamily(f"sidecar_{name}", meaning, count)
        for name, meaning, label, counts in (
            ("decisions", "Commands other than allow.", "command", logged.decisions),
            ("policy_faults", "Events on which a policy raised or overran.", "fault", runtime.engine.faults),
        ):
            family = CounterMetricFamily(f"sidecar_{name}", meaning, labels=("policy", label))
            for labels, count in dict(counts).items():  # a copy, since this is another thread
                family.add_metric(labels, count)
            yield family
        yield from _of_turns(logged)
        for name, meaning, value in (
            ("active", "0 while this daemon is a standby.", runtime.status.current.role != "standby"),
            ("paused", "1 while guarding is paused.", runtime.status.current.paused),
            ("store_ok", "0 while the store is failing.", not runtime.intake.store_fault),
            ("suspended_policies", "Policies suspended for overrunning.", len(runtime.status.current.suspended)),
            ("waiting_frames", "Frames in the inbox.", len(runtime.inbox)),
        ):
            yield GaugeMetricFamily(f"sidecar_{name}", meaning, value)


def _of_turns(logged: DecisionLog) -> Iterator[Metric]:
    by_model, by_cause = ("host", "harness", "model"), ("host", "harness", "cause")
    cost = CounterMetricFamily("sidecar_cost_usd", "Estimated cost of recorded turns.", labels=by_model)
    tokens = CounterMetricFamily("sidecar_tokens", "Tokens of recorded turns.", labels=(*by_model, "kind"))
    failed = CounterMetricFamily("sidecar_failed_turns", "Turns that an error ended.", labels=by_cause)
    for labels, used in dict(logged.usage).items():
        cost.add_metric(labels, used.known_cost / NANO)
        for kind in ("input", "output", "cache_read", "cache_write"):
            tokens.add_metric((*labels, kind), getattr(used, f"{kind}_tokens"))
    for labels, failures in dict(logged.failures).items():
        failed.add_metric(labels, failures.turns)
    yield from (cost, tokens, failed)


def serve_metrics(runtime: Runtime) -> None:
    settings, registry = runtime.settings.metrics, CollectorRegistry()
    registry.register(_Counters(runtime))
    ProcessCollector(registry=registry)
    try:
        start_http_server(settings.port, settings.host, registry)
    except (OSError, UnicodeError) as error:
        raise SidecarError(f"cannot serve metrics on {settings.host}:{settings.port}: {error}; see [metrics]") from None
