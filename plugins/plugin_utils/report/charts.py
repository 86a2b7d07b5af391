"""The geometry of the charts of bandwidth and latency against block size."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from ..model.results import TestResult
from ..model.text import show_size

LEFT, RIGHT, TOP, BOTTOM = 70, 462, 12, 212
_MAX_X_LABELS = 6
Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: dict[str, list[Point]]  # median, worst and, if a rate is known, expected
    expected: str | None


def linear_ticks(highest: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(highest / 4))
    step = next(power * n for n in (1, 2, 5, 10) if highest / (power * n) <= 5.5)
    return [step * n for n in range(math.floor(highest / step + 1e-9) + 2)]


def _decades(lowest: float, highest: float) -> list[float]:
    return [
        10.0**n for n in range(math.floor(math.log10(lowest)), math.floor(math.log10(highest)) + 2)
    ]


def _chart(
    title: str, figures: Mapping[int, list[float]], rate: float | None, is_latency: bool
) -> Chart:
    blocks = sorted(figures)
    values = {
        "median": [median(figures[block]) for block in blocks],
        "worst": [(max if is_latency else min)(figures[block]) for block in blocks],
    }
    if rate:
        values["expected"] = [block / rate / 1e3 if is_latency else rate for block in blocks]
    everything = [value for own in values.values() for value in own]
    low, high = min(everything), max(everything)
    ticks = _decades(low, high) if is_latency else linear_ticks(high)
    scale: Callable[[float], float] = math.log10 if is_latency else float

    def y(value: float) -> float:
        share = (scale(value) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0]))
        return round(BOTTOM - share * (BOTTOM - TOP), 1)

    def x(block: int) -> float:
        span = math.log2(blocks[-1] / blocks[0])
        share = math.log2(block / blocks[0]) / span if span else 0.5
        return round(LEFT + 20 + share * (RIGHT - LEFT - 40), 1)

    series = {
        name: list(zip(map(x, blocks), map(y, own), strict=True)) for name, own in values.items()
    }
    if rate and (len(blocks) == 1 or not is_latency):
        series["expected"] = [(edge, series["expected"][0][1]) for edge in (LEFT, RIGHT)]
    labelled = blocks[:: -math.ceil(len(blocks) / _MAX_X_LABELS)]
    return Chart(
        title,
        "\u00b5s a block" if is_latency else "GB/s",
        [(x(block), show_size(block)) for block in labelled],
        [(y(tick), f"{tick:,.8g}") for tick in ticks],
        series,
        f"{rate:.4g} GB/s" if rate else None,
    )


def charts(tests: Sequence[TestResult]) -> Iterator[Chart]:
    """Two for each case, of the largest batch."""
    by_case: dict[str, list[TestResult]] = defaultdict(list)
    for test in tests:
        by_case[test.case].append(test)
    for case, own in by_case.items():
        batch = max((row.batch_size for test in own for row in test.rows), default=0)
        rows = [row for t in own for row in t.rows if row.batch_size == batch and row.block_size]
        rates = [t.speed.expected_gb_s for t in own if t.speed and t.speed.expected_gb_s]
        for name, field in (("Bandwidth", "bandwidth_gb_s"), ("Latency", "avg_latency_us")):
            figures: dict[int, list[float]] = defaultdict(list)
            for row in rows:
                if 1e-12 < (value := getattr(row, field) or 0) < 1e15:
                    figures[row.block_size].append(value)
            if figures:
                title = f"{name}, {case or 'unknown case'}" + f", batch {batch}" * (batch > 1)
                yield _chart(title, figures, median(rates) if rates else None, name == "Latency")
