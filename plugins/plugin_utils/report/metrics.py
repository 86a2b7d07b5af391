"""results.prom, for node_exporter's textfile collector. docs/nightly.md lists its metrics."""

import importlib.util
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import get_args

from ..model.history import RailFigure
from ..model.results import Results, RunStatus
from ..store.folder import RunFolder

_Labels = tuple[str, ...]
_OF_RAIL = ("node", "rail", "direction")


def lack() -> str | None:
    """ansible-galaxy installs no Python package."""
    if importlib.util.find_spec("prometheus_client"):
        return None
    return "For results.prom, run `pip install prometheus-client` on the controller."


def _lowest(values: Iterable[tuple[RailFigure, float]]) -> dict[_Labels, float]:
    """Of the cases, so that a rail which is slow in only one of them shows."""
    found: dict[_Labels, float] = {}
    for figure, value in values:
        labels = (figure.node, figure.rail, figure.direction)
        found[labels] = min(value, found.get(labels, value))
    return found


def _nodes(results: Results, run: RunFolder | None) -> list[str]:
    """Not those that the chosen pairs leave out."""
    nodes = {node for entry in results.tests for node in entry.nodes}
    nodes.update(node for finding in results.findings for node in finding.nodes)
    return sorted(nodes.union(run.info["nodes"] if run and not results.tests else ()))


def _gauges(
    results: Results, figures: list[RailFigure], run: RunFolder | None
) -> Iterator[tuple[str, str, _Labels, dict[_Labels, float]]]:
    yield (
        "run_status",
        "1 for the status of the run, and 0 for the others.",
        ("status",),
        {(status,): status == results.status for status in get_args(RunStatus)},
    )
    if run:
        start = datetime.fromisoformat(run.info["created"]).timestamp()
        yield "run_start_timestamp_seconds", "When the run began.", (), {(): start}
    if results.criteria:
        slow = results.criteria["slow_percent"] / 100
        yield (
            "slow_threshold_ratio",
            "Under this share of line rate a rail is slow.",
            (),
            {(): slow},
        )
    nodes = _nodes(results, run)
    measured = {n for t in results.tests if t.passed or t.status == "slow" for n in t.nodes}
    for name, meaning, those in (
        ("node_measured", "1 if a test of the node has completed.", measured),
        ("node_drain", "1 if the verdict says to drain the node.", set(results.bad_nodes)),
    ):
        yield name, meaning, ("node",), {(node,): node in those for node in nodes}
    yield (
        "line_rate_ratio",
        "The share of line rate in the rail's best test, of its slowest case.",
        _OF_RAIL,
        _lowest((f, f.gb_s / (f.line_gb_s or 1)) for f in figures if f.line_gb_s or not f.gb_s),
    )
    yield (
        "bandwidth_bytes_per_second",
        "The bandwidth in the rail's best test, of its slowest case.",
        _OF_RAIL,
        _lowest((figure, round(figure.gb_s * 1e9)) for figure in figures),
    )


def as_text(results: Results, figures: list[RailFigure], run: RunFolder | None) -> str:
    from prometheus_client import CollectorRegistry, Gauge, generate_latest

    registry = CollectorRegistry()
    for name, meaning, labels, values in _gauges(results, figures, run):
        gauge = Gauge(name, meaning, labels, namespace="nixlops", registry=registry)
        for own, value in sorted(values.items()):
            # The name of a loose log, which may be a node's, need not be UTF-8.
            texts = [text.encode(errors="replace").decode() for text in own]
            (gauge.labels(*texts) if own else gauge).set(value)
    return generate_latest(registry).decode()
