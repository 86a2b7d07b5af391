"""history.html: a chart for each decline, and a small line for each node's rail."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from ..model.history import Decline, History, Trend, VersionChange
from ..model.text import listed
from ..verdict.declines import across, from_start, in_percent
from ..verdict.speed import percent
from . import charts, history_words, page
from .charts import BOTTOM, LEFT, RIGHT, TOP, Point
from .seating import natural

_MAX_CHARTS, _X_LABELS = 12, 5
_LETTER = 8.5  # its width in a label
_LEAST_SPAN = 6  # in percent, so that noise does not look like a decline
# Of a small line: its size, and the percentages at its upper and lower edge.
_WIDTH, _HEIGHT, _HIGHEST, _LOWEST = 100, 24, 104, 88
_Levels = Sequence[float | None]


@dataclass(frozen=True)
class Plot:
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    own: list[Point]
    others: list[Point]
    onset: float | None
    changes: list[tuple[float, str]]  # with their labels


@dataclass(frozen=True)
class Cell:
    points: str
    latest: str
    has_declined: bool


@dataclass(frozen=True)
class Row:
    node: str
    cells: list[Cell | None]  # by rail
    marks: str  # a path with a stroke at each change of its versions

    @property
    def has_declined(self) -> bool:
        return any(cell and cell.has_declined for cell in self.cells)


def _points(levels: _Levels, x: Callable[[int], float], y: Callable[[float], float]) -> list[Point]:
    return [(x(run), y(level)) for run, level in enumerate(levels) if level is not None]


def _levels(trends: Iterable[Trend]) -> _Levels:
    return in_percent(across(map(from_start, trends), median))


def _change_runs(history: History, nodes: Iterable[str] | None = None) -> dict[int, int]:
    """The places of the runs with new versions on these nodes, to their numbers on the page."""
    wanted = None if nodes is None else set(nodes)
    by_run: dict[str, list[VersionChange]] = defaultdict(list)
    for change in history.changes:
        by_run[change.run_id].append(change)
    return {
        history_words.place_of(history, run_id): number
        for number, (run_id, own) in enumerate(by_run.items(), 1)
        if wanted is None or any(not wanted.isdisjoint(change.nodes) for change in own)
    }


def _change_labels(
    history: History, numbers: dict[int, int], x: Callable[[float], float]
) -> Iterator[tuple[float, str]]:
    """As much as there is room for before the next one."""
    places = [x(run - 0.5) for run in numbers]
    for (run, number), here, end in zip(
        numbers.items(), places, [*places[1:], RIGHT], strict=False
    ):
        run_id = history.runs[run].run_id
        what = listed(change.what for change in history.changes if change.run_id == run_id)
        labels = (f"{number} {what}", str(number))
        yield here, next((text for text in labels if len(text) * _LETTER < end - here + 4), "")


def _plot(history: History, own: _Levels, decline: Decline | None = None) -> Plot:
    others, last = decline.others if decline else [], len(history.runs) - 1
    values = [value for value in (*own, *others, 100) if value is not None]
    low = min(*values, 100 - _LEAST_SPAN)
    step = charts.linear_ticks(max(values) - low)[1]
    ticks = [step * n for n in range(math.floor(low / step), math.floor(max(values) / step) + 2)]

    def x(run: float) -> float:
        return round(LEFT + 8 + (run / last if last else 0.5) * (RIGHT - LEFT - 24), 1)

    def y(level: float) -> float:
        return round(BOTTOM - (level - ticks[0]) / (ticks[-1] - ticks[0]) * (BOTTOM - TOP), 1)

    labelled = sorted({round(n * last / (_X_LABELS - 1)) for n in range(_X_LABELS)})
    changes = _change_runs(history, decline.nodes if decline else None)
    onset = None
    if decline:  # a step lies between two runs, as a change does
        onset = x(history_words.place_of(history, decline.since) - (decline.shape == "step") / 2)
    return Plot(
        [(x(run), history_words.day(history.runs[run])[5:]) for run in labelled],
        [(y(tick), f"{tick:g}%") for tick in ticks],
        _points(own, x, y),
        _points(others, x, y),
        onset,
        list(_change_labels(history, changes, x)),
    )


def _latest(trends: list[Trend]) -> str:
    """Of the slowest case and direction, as results.prom has it."""
    figures = [(gb_s, trend.line_gb_s) for trend in trends if (gb_s := trend.gb_s[-1])]
    if shares := [gb_s / line for gb_s, line in figures if line]:
        return percent(min(shares))
    return f"{min(gb_s for gb_s, _ in figures):.3g}" if figures else "none"


def _rows(history: History, rails: list[str]) -> Iterator[Row]:
    last = max(1, len(history.runs) - 1)

    def x(run: float) -> float:
        return round(run / last * _WIDTH, 1)

    def y(level: float) -> float:
        depth = (_HIGHEST - level) / (_HIGHEST - _LOWEST)
        return round(1 + min(max(depth, 0), 1) * (_HEIGHT - 2), 1)

    def cell(trends: list[Trend]) -> Cell:
        sunk = [trend for trend in trends if trend.has_declined]
        points = _points(_levels(sunk or trends), x, y)
        return Cell(" ".join(f"{a:g},{b:g}" for a, b in points), _latest(trends), bool(sunk))

    by_node: dict[str, dict[str, list[Trend]]] = defaultdict(lambda: defaultdict(list))
    for trend in history.trends:
        by_node[trend.node][trend.rail].append(trend)
    for node in sorted(by_node, key=natural):
        own = by_node[node]
        marks = "".join(f"M{x(run - 0.5):g} 0v{_HEIGHT}" for run in _change_runs(history, [node]))
        yield Row(node, [cell(own[rail]) if rail in own else None for rail in rails], marks)


def render(history: History) -> Iterator[str]:
    rails = sorted({trend.rail for trend in history.trends}, key=natural)
    numbers = {history.runs[run].run_id: number for run, number in _change_runs(history).items()}
    yield from page.template("history.html.j2").generate(
        history=history,
        words=history_words,
        listed=listed,
        frame=charts,
        plots=[_plot(history, own.levels, own) for own in history.declines[:_MAX_CHARTS]],
        fleet=_plot(history, _levels(history.trends)),
        numbers=numbers,
        rails=rails,
        rows=sorted(_rows(history, rails), key=lambda row: not row.has_declined),
        box=f"0 0 {_WIDTH} {_HEIGHT}",
        scale=(_LOWEST, _HIGHEST),
    )
