"""One test in words, alike in every format."""

from collections.abc import Iterator

from ..model.results import TestResult
from ..verdict.speed import percent


def way(test: TestResult) -> str:
    """By the flow of the data, as the heat map goes."""
    sender, receiver = test.flow
    rail = "" if test.rail is None else f", rail {test.rail}"
    if sender and receiver:
        return f"from {sender} to {receiver}{rail}"
    return f"on {test.nodes[0]}{rail}" if test.nodes else ""


def gb_s(test: TestResult) -> float | None:
    """Of the judged row, or else of the best."""
    if test.speed:
        return test.speed.gb_s
    return peak.bandwidth_gb_s if (peak := test.peak) else None


def figure(test: TestResult) -> str:
    if (reached := gb_s(test)) is None:
        return ""
    share = test.speed.share if test.speed else None
    return f"{reached:.4g} GB/s" + ("" if share is None else f" ({percent(share)})")


def counter_lines(test: TestResult) -> Iterator[str]:
    for node, ports in test.counters.items():
        for port, rises in ports.items():
            yield f"{port} of {node}: {', '.join(f'{name} +{n}' for name, n in rises.items())}"


def why(test: TestResult) -> str:
    told = "; ".join(test.reasons[:3])
    return f"{told}; {test.error}" if test.error and test.error not in told else told
