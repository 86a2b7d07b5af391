"""Hold a trace against its plan. The drill and NIXL's own test are judged alike."""

import signal
from collections import Counter
from collections.abc import Iterator
from statistics import median

from ...module_utils.elastic.phases import Phases, Term, survivors, terms, victims
from ..model.results import ElasticPhase, ElasticRank, RankState
from .elastic_trace import SIGTERM, Life, Trace

_SIGNALS = {-entry.value: entry.name for entry in signal.Signals}


def _cast(phases: Phases, trace: Trace) -> list[tuple[Term, Life | None]]:
    """Each term of the plan, with the process that served it."""
    seen: Counter[int] = Counter()
    cast = []
    for term in terms(phases):
        lives = trace.lives.get(term.rank, [])
        cast.append((term, lives[seen[term.rank]] if seen[term.rank] < len(lives) else None))
        seen[term.rank] += 1
    return cast


def _ending(code: int) -> str:
    return _SIGNALS.get(code, f"exit code {code}")


class Judge:
    def __init__(self, phases: Phases, trace: Trace) -> None:
        self._phases = phases
        self._trace = trace
        self._cast = _cast(phases, trace)
        self._missed = {
            loss for lives in trace.lives.values() for one in lives for loss in one.lost
        }
        self.planned_kills = sum(term.is_killed for term, _ in self._cast)

    def _has_died(self, term: Term, life: Life) -> bool:
        """Where the log has no exit code, its peers' word counts."""
        if life.exit_code is None:
            return (life.phase, term.rank) in self._missed and life.phase not in life.finished
        return life.exit_code != 0

    def _is_killed_as_planned(self, term: Term, life: Life) -> bool:
        in_time = life.phase == term.last and term.last not in life.finished
        return term.is_killed and in_time and life.exit_code == SIGTERM

    def _fate(self, term: Term, life: Life | None) -> tuple[tuple[int, int], str] | None:
        """What went wrong for a term, after a key that puts causes before their effects."""
        rank = f"rank {term.rank}"
        if life is None or life.phase is None:
            return (term.first, 4), f"{rank} never began phase {term.first}"
        unfinished = [phase for phase in term.to_finish if phase not in life.finished]
        if self._is_killed_as_planned(term, life) and not unfinished:
            return None
        if self._has_died(term, life) and not self._is_killed_as_planned(term, life):
            how = "" if life.exit_code is None else f" ({_ending(life.exit_code)})"
            is_marked = term.is_killed and life.phase == term.last
            why = "not by the planned SIGTERM" if is_marked else "which the plan does not mark"
            is_cause = (life.phase, term.rank) in self._missed
            return (life.phase, 1 - is_cause), f"{rank} died in phase {life.phase}{how}, {why}"
        if unfinished:
            return (unfinished[0], 3), f"{rank} did not finish phase {unfinished[0]}"
        if term.is_killed:
            return (term.last, 2), f"{rank} was to be killed in phase {term.last}, and was not"
        if life.exit_code is None:
            return (term.last, 3), f"{rank} did not end after phase {term.last}"
        return None

    def _detection(self) -> Iterator[str]:
        dead = {(one.phase, t.rank) for t, one in self._cast if one and one.exit_code != 0}
        for term, life in self._cast:
            for phase in life.finished if life else ():
                assert life is not None
                has_met_them = term.first < phase < len(self._phases)
                for victim in victims(self._phases[phase]) if has_met_them else ():
                    if (phase, victim) in dead and (phase, victim) not in life.lost:
                        yield f"rank {term.rank} did not see rank {victim} fail in phase {phase}"
            for phase, peer in life.lost if life else ():
                # A death at the very end of a phase shows only in the next.
                if dead.isdisjoint([(phase, peer), (phase - 1, peer)]):
                    yield f"rank {term.rank} lost rank {peer} in phase {phase}, which had not died"

    def faults(self) -> list[str]:
        """Empty only if the plan was carried out to the letter."""
        fates = sorted(filter(None, (self._fate(*entry) for entry in self._cast)))
        found = [text for _, text in fates] + sorted(self._detection())
        planned = Counter(term.rank for term, _ in self._cast)
        found += [
            f"rank {rank} ran more often than the plan says"
            for rank, lives in self._trace.lives.items()
            if len(lives) > planned[rank]
        ]
        if self._trace.sigterm_exits != self.planned_kills:
            exits = f"{self._trace.sigterm_exits} process(es) ended by SIGTERM"
            found.append(f"{exits}, and the plan kills {self.planned_kills}")
        return found

    def _state(self, term: Term, life: Life | None, phase: int) -> RankState:
        if life and phase in life.finished:
            return "spared" if phase not in term.to_finish else "ran"
        if life and life.phase == phase and self._is_killed_as_planned(term, life):
            return "killed"
        if life and life.phase == phase and self._has_died(term, life):
            return "died"
        return "unfinished" if life and life.phase == phase else "missing"

    def timeline(self) -> list[ElasticRank]:
        rows: dict[int, list[RankState | None]] = {}
        for term, life in self._cast:
            row = rows.setdefault(term.rank, [None] * len(self._phases))
            for phase in range(term.first, term.last + 1):
                row[phase] = self._state(term, life, phase)
            if row[term.first] == "ran":
                row[term.first] = "joined"
            if term.last + 1 < len(row) and life and life.exit_code == 0:
                row[term.last + 1] = "left"
        return [ElasticRank(rank, rows[rank]) for rank in sorted(rows)]

    def figures(self) -> Iterator[ElasticPhase]:
        lives = [life for _, life in self._cast if life]
        for number, phase in enumerate(self._phases):
            speeds = [speed for life in lives if (speed := life.finished.get(number))]
            delays = [s for life in lives for (at, _), s in life.lost.items() if at == number and s]
            yield ElasticPhase(
                ranks=survivors(phase),
                kills=victims(phase),
                gb_s=median(speeds) if speeds else None,
                detect_seconds=max(delays, default=None),
            )
