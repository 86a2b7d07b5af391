"""Whether a noisy series has sunk, by a step or a drift. Its values are logarithms of rates."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median
from typing import Literal, NamedTuple

Series = Sequence[float | None]  # by run
LEAST_RUNS = 7
LEAST_DROP = -math.log(0.98)
_LEAST_ERRORS = 6  # standard errors; a large fleet has thousands of series, each with many fits
_LEAST_SIDE = 3  # runs before a step, and after it
_LEAST_WINDOW = 12
_LEAST_NOISE = 1e-3
_STRAY_NOISES = 3
_AS_GOOD = 6  # variances, within which two fits cannot be told apart
_SAME_STEP = 20  # and two steps; one noisy run beside a step can move it
_MEDIAN_STEP = 0.954  # between two draws of a normal distribution, in its deviations


class Shape(NamedTuple):
    kind: Literal["drift", "step"]
    start: int  # the first run that is looked at
    onset: int

    def weight(self, run: int, last: int) -> float:
        """How much of the drop a run has."""
        if self.kind == "step":
            return run >= self.onset
        return max(0, run - self.onset) / (last - self.onset)


class Fit(NamedTuple):
    shape: Shape
    level: float  # before the drop
    drop: float
    explained: float  # of the sum of squares


@dataclass(frozen=True)
class Noise:
    """Of a whole fleet, since one series is too short to show it."""

    typical: float = 0
    confirmations: int = _LEAST_SIDE  # so many bad runs in a row are no chance


class Line:
    """A series without its gaps, in which a run that strays has its neighbours' median."""

    def __init__(self, series: Series) -> None:
        self.runs = [run for run, value in enumerate(series) if value is not None]
        self._raw = raw = [value for value in series if value is not None]
        steps = [abs(after - before) for before, after in pairwise(raw)]
        self.noise = max(median(steps or [0]) / _MEDIAN_STEP, _LEAST_NOISE)
        self._values, self.dips = [], 0
        for place, value in enumerate(raw):
            first = max(0, min(place - 2, len(raw) - 5))
            usual = median(raw[first : first + 5])
            is_stray = abs(value - usual) > _STRAY_NOISES * self.noise
            self._values.append(usual if is_stray else value)
            self.dips += is_stray and usual - value > LEAST_DROP / 2

    def drop_as(self, shape: Shape) -> float:
        """How far it has sunk, if it has done so in this shape."""
        points = [p for p in zip(self.runs, self._values, strict=True) if p[0] >= shape.start]
        if not points or points[-1][0] <= shape.onset:
            return 0
        weights = [shape.weight(run, self.runs[-1]) for run, _ in points]
        mean = fmean(weights)
        spread = sum((weight - mean) ** 2 for weight in weights)
        joint = sum((w - mean) * value for w, (_, value) in zip(weights, points, strict=True))
        return -joint / spread if spread else 0

    def _fits(self, runs: list[int], values: list[float]) -> Iterator[Fit]:
        """Least squares for every onset, from the sums over the runs after it."""
        size, mean = len(runs), fmean(values)
        sum_x = sum_xx = sum_y = sum_xy = 0.0
        for count, (x, y) in enumerate(zip(reversed(runs), reversed(values), strict=True), 1):
            sum_x, sum_xx = sum_x + x, sum_xx + x * x
            sum_y, sum_xy = sum_y + y - mean, sum_xy + x * (y - mean)
            sums: list[tuple[Literal["drift", "step"], float, float, float]] = []
            if _LEAST_SIDE <= count <= size - _LEAST_SIDE:
                sums.append(("step", count, count, sum_y))
            if count >= LEAST_RUNS:
                span = runs[-1] - x
                squares = (sum_xx - 2 * x * sum_x + count * x * x) / span**2
                sums.append(
                    ("drift", (sum_x - count * x) / span, squares, (sum_xy - x * sum_y) / span)
                )
            for kind, weights, squares, joint in sums:
                drop = -joint / (squares - weights**2 / size)
                level = mean + drop * weights / size
                yield Fit(Shape(kind, runs[0], x), level, drop, -drop * joint)

    def _decline_in(self, size: int, noise: Noise, changes: Collection[int]) -> Fit | None:
        runs, values = self.runs[-size:], self._values[-size:]
        if max(values) - max(self._raw[-noise.confirmations :]) < LEAST_DROP / 2:
            return None  # as most do, which saves the fitting
        fits = list(self._fits(runs, values))
        best, mean = max(fits, key=lambda fit: fit.explained), fmean(values)
        left = sum((value - mean) ** 2 for value in values) - best.explained
        variance = max(left / (size - 3), noise.typical**2, _LEAST_NOISE**2)
        if best.drop < LEAST_DROP or best.explained < _LEAST_ERRORS**2 * variance:
            return None
        if max(self._raw[-noise.confirmations :]) > best.level - best.drop / 3:
            return None
        before = dict(zip(runs[1:], runs, strict=False))

        def leeway(shape: Shape) -> int:
            """Of fits that are as good, one is likelier that needs no unexplained beginning."""
            if shape.kind == "drift":
                return _AS_GOOD * (shape.onset == runs[0])
            is_at_change = any(before[shape.onset] < run <= shape.onset for run in changes)
            return is_at_change * (_SAME_STEP if best.shape.kind == "step" else _AS_GOOD)

        return max(fits, key=lambda fit: fit.explained + leeway(fit.shape) * variance)

    def decline(self, noise: Noise, changes: Collection[int]) -> Fit | None:
        """`changes` are the runs with new versions. An old fault or repair hides no later drift."""
        size = len(self.runs)
        while size >= (LEAST_RUNS if size == len(self.runs) else _LEAST_WINDOW):
            if fit := self._decline_in(size, noise, changes):
                return fit
            size = size * 2 // 3
        return None


def noise_of(lines: Sequence[Line], among: int, by_chance: float = 1e-3) -> Noise:
    """`by_chance` is how often one of so many healthy series may end in a row of dips."""
    dips = sum(line.dips for line in lines) / sum(len(line.runs) for line in lines)
    needed = math.ceil(math.log(by_chance / among) / math.log(dips)) if dips else 0
    return Noise(median(line.noise for line in lines), max(_LEAST_SIDE, needed))
