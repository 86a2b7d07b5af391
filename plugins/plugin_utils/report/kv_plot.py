"""The geometry of the plots of a hand-over's time against tokens. Both axes are logarithmic."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from ..model.kv_answer import Answer, CaseAnswer, Setting
from .charts import BOTTOM, LEFT, RIGHT, TOP, Point
from .kv_words import circumstances, number

# A shape for each line of a plot, so that colour adds nothing. Further pages get another plot.
MARKS = (
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4.5l4.5 8h-9z",
    "m0-4.5l4.5 4.5-4.5 4.5-4.5-4.5z",
    "m0 4.5l4.5-8h-9z",
)
_INSET, _LABEL_WIDTH = 26, 56
_MAX_Y_TICKS = 8
_SPACING = 60  # between the pages of a single length; along a slope, a shift would misplace them


@dataclass(frozen=True)
class Line:
    label: str
    mark: str
    points: list[Point]
    ranges: list[tuple[float, float, float]]  # x, and y of the fastest and the slowest pair


@dataclass(frozen=True)
class Plot:
    title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]
    guides: dict[str, list[Point]]  # those that are known of wire, control and target


def _ticks(lowest: float, highest: float) -> list[float]:
    """The finest round steps that fit, from below the lowest figure to above the highest."""
    powers = range(math.floor(math.log10(lowest)) - 1, math.floor(math.log10(highest)) + 3)
    for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        every = [step * 10.0**power for power in powers for step in steps]
        first = max(tick for tick in every if tick < lowest / 1.02)
        last = min(tick for tick in every if tick > highest * 1.02)
        ticks = [tick for tick in every if first <= tick <= last]
        if len(ticks) <= _MAX_Y_TICKS:
            break
    return ticks


def _guides(cases: Sequence[CaseAnswer]) -> dict[str, dict[int, float]]:
    """By length, and of one request: of several, the median one may end long before the last."""
    figures: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        known = {"wire": case.wire_ms, "control": case.control_ms, "target": case.target_ms}
        for name, ms in known.items():
            if ms:
                figures[name][case.tokens].append(ms)
    return {name: {n: median(own[n]) for n in own} for name, own in figures.items()}


def _times(case: CaseAnswer) -> tuple[float, float, float]:
    assert case.hand_over_ms and case.fastest_ms and case.slowest
    return case.hand_over_ms, case.fastest_ms, case.slowest.hand_over_ms


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    span = math.log(high / low)
    return lambda at: round(start + (end - start) * (math.log(at / low) / span if span else 0.5), 1)


def _x_ticks(lengths: Sequence[int], x: Callable[[float], float]) -> list[tuple[float, str]]:
    ticks: list[tuple[float, str]] = []
    for tokens in reversed(lengths):
        if not ticks or ticks[-1][0] - x(tokens) >= _LABEL_WIDTH:
            ticks.append((x(tokens), f"{tokens:,}"))
    return ticks


def _plots(cases: Sequence[CaseAnswer]) -> Iterator[Plot]:
    """Of one setting, in the order of their lengths. The plots share their axes."""
    lengths, guides = sorted({case.tokens for case in cases}), _guides(cases)
    figures = [
        ms for own in (*map(_times, cases), *map(dict.values, guides.values())) for ms in own
    ]
    ticks = _ticks(min(figures), max(figures))
    x = _scale(lengths[0], lengths[-1], LEFT + _INSET, RIGHT - _INSET)
    y = _scale(ticks[0], ticks[-1], BOTTOM, TOP)
    drawn = {name: [(x(n), y(ms)) for n, ms in own.items()] for name, own in guides.items()}
    for name, points in drawn.items():
        is_one_target = name == "target" and len({*guides[name].values()}) == 1
        if is_one_target or len(lengths) == 1:
            drawn[name] = [(edge, points[0][1]) for edge in (LEFT, RIGHT)]

    def line(page: int, mark: str, shift: float) -> Line:
        own = [(x(c.tokens) + shift, *map(y, _times(c))) for c in cases if c.page_tokens == page]
        points, ranges = [(at[0], at[1]) for at in own], [(at[0], at[2], at[3]) for at in own]
        return Line(f"pages of {page:,}", mark, points, ranges)

    pages = sorted({case.page_tokens for case in cases})
    spacing = _SPACING if len(lengths) == 1 else 0
    for start in range(0, len(pages), len(MARKS)):
        shown = pages[start : start + len(MARKS)]
        middle = (len(shown) - 1) / 2
        yield Plot(
            f"Hand-over{circumstances(cases[0].setting)}",
            _x_ticks(lengths, x),
            [(y(tick), number(tick)) for tick in ticks],
            [line(page, MARKS[n], (n - middle) * spacing) for n, page in enumerate(shown)],
            drawn,
        )


def plots(answer: Answer) -> Iterator[Plot]:
    """Each setting has its own, since a line for each page fills one."""
    alike: dict[Setting, list[CaseAnswer]] = defaultdict(list)
    for case in answer.cases:
        if case.measured:
            alike[case.setting].append(case)
    for own in alike.values():
        yield from _plots(sorted(own, key=lambda case: case.tokens))
