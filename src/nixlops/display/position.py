"""Where a run is, and how long it still needs."""

import time
from collections.abc import Callable

from ansible_collections.nixlops.bench.plugins.plugin_utils.model.forecast import Forecast
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import (
    Event,
    Outline,
    Progress,
    Retesting,
)

PHASES = ("Cluster", "Preflight", "Set-up", "Tests", "Load", "Retests", "Clean-up")
CLUSTER, PREFLIGHT, SET_UP, TESTS, LOAD, RETESTS, CLEAN_UP = PHASES
_OF_ROLES = {
    **dict.fromkeys(("kind", "gpu_stack", "fake_gpu"), CLUSTER),
    "preflight": PREFLIGHT,
    **dict.fromkeys(("toolkit", "image", "manifests", "containers", "probe", "etcd"), SET_UP),
    **dict.fromkeys(("collect", "cleanup", "verdict"), CLEAN_UP),
}


class Position:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._started = clock, clock()
        self.phase, self.detail = "", ""
        self._seen: set[str] = set()
        self._to_come = {PREFLIGHT}
        self._outline = Outline([])
        self._due: float | None = None
        self._at_least = 0.0  # what follows the present round, which no waiting shortens

    @property
    def phases(self) -> list[str]:
        """Those that it has gone through, and those that it is known to come to."""
        ahead = PHASES[PHASES.index(self.phase) :] if self.phase else PHASES
        return [p for p in PHASES if p in self._seen or (p in ahead and p in self._to_come)]

    @property
    def elapsed(self) -> float:
        return self._clock() - self._started

    @property
    def seconds_left(self) -> float | None:
        """None while nothing tells, and once the estimate has run out."""
        left = None if self._due is None else max(self._due - self._clock(), self._at_least)
        return left if left and left >= 1 else None

    def _enter(self, phase: str, detail: str = "") -> None:
        self.phase, self.detail = phase, detail
        self._seen.add(phase)

    def _expect(self, seconds: float, rounds: int) -> None:
        """The rounds that are left are to take so long."""
        closing = self._outline.closing_seconds
        self._due = self._clock() + seconds + closing
        self._at_least = seconds * (rounds - 1) / rounds + closing if rounds else 0

    def will_measure(self) -> None:
        self._to_come |= {SET_UP, TESTS, CLEAN_UP}

    def planned(self, forecast: Forecast) -> None:
        self._at_least = sum(own.seconds for own in forecast.stretches) + forecast.closing_seconds
        self._due = self._started + forecast.seconds

    def role(self, name: str) -> None:
        phase = _OF_ROLES.get(name.removeprefix("nixlops_"))
        if phase not in (CLUSTER, PREFLIGHT) and phase not in self._to_come:
            return
        if phase and (not self.phase or PHASES.index(phase) > PHASES.index(self.phase)):
            self._enter(phase)
            if phase == CLEAN_UP:
                self._expect(0, 0)

    def stop(self) -> None:
        self._enter(CLEAN_UP, "stopping")
        self._due = None

    def _after_round(self, done: int, rounds: int) -> None:
        stretch = self._outline.stretch_of(min(done + 1, rounds))
        detail = f"round {done + 1} of {rounds}" if done < rounds else "judging"
        self._enter(LOAD if stretch.is_load else TESTS, detail)

    def event(self, event: Event) -> None:
        match event:
            case Outline() if event.stretches:
                self._outline = event
                self._to_come |= {LOAD for stretch in event.stretches if stretch.is_load}
                self._after_round(0, event.rounds)
                if event.is_forecast:
                    self._expect(sum(own.seconds for own in event.stretches), event.rounds)
            case Progress() if self._outline.stretches:
                self._after_round(event.round, event.rounds)
                self._expect(event.seconds_left, event.rounds - event.round)
            case Retesting():
                left = event.rounds - event.round
                detail = f"wave {event.wave}, {event.round + 1} of {event.rounds}"
                self._enter(RETESTS, detail if left else "judging")
                self._expect(event.seconds_left, left)
