"""How long a run will hold its job. Deadlines cannot tell: they allow for 160 Mbit/s."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ....module_utils.contract import schedule
from ....module_utils.contract.kv import SAMPLING_SECONDS
from ....module_utils.contract.pairing import Pairing
from ....module_utils.contract.schedule import Case, Plan
from ....module_utils.contract.workload import payload_bytes, sweep_points
from ...model.records import RunInfo
from ...plan import limits, unseen, work
from ...plan.pace import CHECKING_GB_S, OVERHEADS, SLOW_GB_S, SLOW_RAIL_GB_S
from ...plan.work import USUAL_GPUS, Work
from ...settings.groups import Settings

_PROBE_EXTRA, _NIXLBENCH_EXTRA = 1, 4  # allowed for CUDA and UCX, which nixlbench starts each time
_FAST_GB_S = 50
_SET_UP_SECONDS = 900  # pulls and downloads
_LOAD_ROUND_SECONDS = 15  # with its set-up and its barriers, where flows get a tenth of their rate
_SURVEY_ROUNDS = 300  # their tests run side by side
_JUDGING_SECONDS = 0.005  # of a test, on a slow controller
_MARGIN = 1.5
_PORTS_A_GPU = 2


class Forecast(NamedTuple):
    """In seconds."""

    least: int  # less cannot hold the plan
    ample: int


@dataclass(frozen=True)
class _Pace:
    gb_s: float
    is_cautious: bool = False

    def _hand_overs(self, options: Mapping[str, Any], on_one_link: float) -> float:
        ranks: int = min(options["num_initiator_dev"], options["num_target_dev"])
        if not self.is_cautious:
            return on_one_link / ranks
        # Each rank fills its pool, and checks every page.
        checking = 2 * payload_bytes(options) / ranks / CHECKING_GB_S / 1e9
        return on_one_link + checking + SAMPLING_SECONDS

    def test(self, case: Case) -> float:
        _, fixed, per_row = OVERHEADS[case["runtime"]]
        if self.is_cautious:
            fixed += _PROBE_EXTRA if case["runtime"] == "direct" else _NIXLBENCH_EXTRA
        options = case["effective"]
        on_wire = payload_bytes(options) / self.gb_s / 1e9
        if "kv" in options:
            on_wire = self._hand_overs(options, on_wire)
        return min(fixed + per_row * len(sweep_points(options)) + on_wire, case["timeout"])


def _least(settings: Settings, rounds: Sequence[Work]) -> int:
    pace = _Pace(settings.links.expected_gb_s or _FAST_GB_S)
    return math.ceil(sum(own.rounds * pace.test(own.case) for own in rounds))


def _ample(settings: Settings, rounds: Sequence[Work], nodes: int, rails: int, loads: int) -> int:
    """`loads` counts the rounds under load."""
    slow = SLOW_RAIL_GB_S if rails else SLOW_GB_S
    pace = _Pace(settings.links.expected_gb_s or slow, is_cautious=True)
    tests = nodes / 2 * sum(own.rounds for own in rounds)
    slowest = max((pace.test(own.case) for own in rounds), default=0)
    paired = sum("target" in own.case["roles"] for own in rounds)
    surveys = min(limits.survey_tests(nodes, rails, paired), _SURVEY_ROUNDS)
    budget = settings.criteria.retests
    retests = (min(budget, tests) + (surveys if budget else 0)) * slowest
    testing = sum(own.rounds * pace.test(own.case) for own in rounds)
    testing += loads * _LOAD_ROUND_SECONDS
    return math.ceil(_MARGIN * (testing + retests + tests * _JUDGING_SECONDS))


def of_plan(settings: Settings, plan: Plan) -> Forecast:
    if plan.get("elastic"):  # their deadlines are all that is known
        return Forecast(0, sum(case["timeout"] for case in plan["cases"]))
    rounds, rails = work.tests_of(plan), schedule.rail_count(plan)
    loads = sum(own.rounds for own in work.loads_of(plan))
    ample = _ample(settings, rounds, len(plan["nodes"]), rails, loads)
    return Forecast(_least(settings, rounds), ample)


def _rail_counts(settings: Settings, gpus: int) -> tuple[int, int]:
    """The fewest and the most that the nodes may turn out to have."""
    wanted = settings.links.rails
    if wanted is None or isinstance(wanted, list):
        return (count := len(wanted or ()) or 1), count
    return 1, _PORTS_A_GPU * (gpus or USUAL_GPUS)


def unplanned(settings: Settings, run: RunInfo, pairs: Pairing, nodes: int, gpus: int) -> Forecast:
    """Before any node has been seen. `gpus` are those of a node, as far as Slurm knows."""
    if elastic := run.get("elastic"):
        cases = len(elastic["plans"]) * len(elastic["kinds"])
        return Forecast(0, _SET_UP_SECONDS + cases * elastic["timeout"])
    pairs = work.chosen_pairs(pairs, run)

    def rounds(cases: Iterable[Case], turns: int) -> list[Work]:
        runnable = (case for case in cases if not case["skip"])
        return [work.unplanned(case, nodes, pairs, turns, turns) for case in runnable]

    by_engine = list(unseen.valid_cases(settings, settings.engine.name, {1}).values())
    fewest, most = _rail_counts(settings, gpus)
    groups = 1 if settings.load.rails_at_once else fewest
    least = min(_least(settings, rounds(cases, groups)) for cases in by_engine)
    loads = sum(map(len, work.load_sizes(settings, nodes).values()))
    # The first is the newest nixlbench, unless the probe is asked for. Rails may take turns.
    ample = max(
        _ample(settings, rounds(by_engine[0], rails), nodes, rails * (rails > 1), rails * loads)
        for rails in (fewest, most)
    )
    has_fewer = "resumes" in run or settings.tests.has_sides
    return Forecast(0 if has_fewer else least, _SET_UP_SECONDS + ample)
