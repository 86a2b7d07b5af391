"""The events that tell how far a run is."""

from dataclasses import dataclass, field

from .forecast import Stretch
from .text import printable, show_duration

_TRUST = 0.05  # the forecast counts as much as this share of the tests that has been timed


def _left(seconds: int, is_over: bool) -> str:
    return "" if is_over else f", about {show_duration(max(1, seconds))} left"


@dataclass(frozen=True)
class Progress:
    """A round of the tests or of a load pattern has ended."""

    round: int
    rounds: int
    case: str
    seconds_left: int  # until the last round ends
    seconds: float = field(default=0, compare=False)  # since the first began

    def __str__(self) -> str:
        left = _left(self.seconds_left, self.round == self.rounds)
        return printable(f"nixlops: round {self.round} of {self.rounds} done ({self.case}){left}")


@dataclass(frozen=True)
class Outline:
    """The tests begin. Without a forecast, a stretch's seconds are only its weight."""

    stretches: list[Stretch]
    is_forecast: bool = False
    closing_seconds: float = 0

    @property
    def rounds(self) -> int:
        return sum(stretch.rounds for stretch in self.stretches)

    def stretch_of(self, number: int) -> Stretch:
        """Of a round."""
        for stretch in self.stretches:
            if (number := number - stretch.rounds) <= 0:
                break
        return stretch

    def _expected(self, done: int) -> float:
        seconds = 0.0
        for stretch in filter(lambda stretch: stretch.rounds, self.stretches):
            own = min(done, stretch.rounds)
            seconds, done = seconds + stretch.seconds * own / stretch.rounds, done - own
        return seconds

    def _pace(self, done: int, seconds: float) -> float:
        """Time taken, over time expected. A short first case says little about a long one."""
        trusted = _TRUST * self._expected(self.rounds) if self.is_forecast else 0
        return (seconds + trusted) / (self._expected(done) + trusted or 1)

    def seconds_left(self, done: int, seconds: float) -> int:
        """After so many rounds, which have taken so long."""
        rest = self._expected(self.rounds) - self._expected(done)
        return round(rest * self._pace(done, seconds))

    def round_seconds(self, case: str, last: Progress) -> float:
        """What a round of that case has taken, as far as the last round tells."""
        own = (s.seconds / s.rounds for s in self.stretches if s.name == case and s.rounds)
        return next(own, 0) * self._pace(last.round, last.seconds)


@dataclass(frozen=True)
class Retesting:
    """A round of a wave of retests has ended. Round 0 is the wave's start."""

    wave: int
    tests: int
    round: int
    rounds: int
    seconds_left: int  # of this wave; its results may ask for another

    def __str__(self) -> str:
        left = _left(self.seconds_left, self.round == self.rounds)
        if self.round:
            return f"nixlops: retests, wave {self.wave}: {self.round} of {self.rounds} done{left}"
        pace = "one" if self.tests == self.rounds else "a few"
        return f"nixlops: retests, wave {self.wave}: {self.tests} test(s), {pace} at a time{left}"


@dataclass(frozen=True)
class Confirmed:
    """A finding that no retest to come bears on."""

    nodes: list[str]
    text: str

    def __str__(self) -> str:
        return printable(f"nixlops: found: {self.text}")


Event = Outline | Progress | Retesting | Confirmed
