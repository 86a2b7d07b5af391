"""One test in words, alike in every format."""

from collections.abc import Iterator

from ..model.results import TestResult
from ..verdict.kv_answers import measured
from ..verdict.speed import percent, retested
from . import kv_words, rails


def way(test: TestResult) -> str:
    """By the flow of the data, as the heat map goes."""
    sender, receiver = test.flow
    rail = "" if test.rail is None else f", {rails.name([test])}"
    if sender and receiver:
        return f"from {sender} to {receiver}{rail}"
    return f"on {test.nodes[0]}{rail}" if test.nodes else ""


def gb_s(test: TestResult) -> float | None:
    """Of the judged row, or else of the best, which must not be a hand-over's control."""
    if test.speed:
        return test.speed.gb_s
    if test.kv:
        return test.rows[0].bandwidth_gb_s if test.kv.requests else None
    return peak.bandwidth_gb_s if (peak := test.peak) else None


def share(test: TestResult) -> str:
    speed = test.speed
    if not speed or speed.share is None:
        return ""
    whose = "control " if test.kv and speed.against == "expected" else ""
    return f"{whose}{percent(speed.share)} of {speed.against}"


def retest(test: TestResult) -> str | None:
    return retested(test.speed) if test.speed else None


def own_figure(test: TestResult) -> str:
    if test.kv:
        kv = measured(test)
        parts = (f"{kv_words.number(kv.hand_over_ms)} ms", share(test)) if kv else ()
        return ", ".join(filter(None, parts))
    if (reached := gb_s(test)) is None:
        return ""
    part = test.speed.share if test.speed else None
    return f"{reached:.4g} GB/s" + ("" if part is None else f" ({percent(part)})")


def figure(test: TestResult) -> str:
    """With that of its retests."""
    own, again = own_figure(test), None if test.kv else retest(test)
    return f"first {own}, retested {again}" if again else own


def counter_lines(test: TestResult) -> Iterator[str]:
    for node, ports in test.counters.items():
        for port, rises in ports.items():
            yield f"{port} of {node}: {', '.join(f'{name} +{n}' for name, n in rises.items())}"


def why(test: TestResult) -> str:
    told = "; ".join(test.reasons[:3])
    return f"{told}; {test.error}" if test.error and test.error not in told else told
