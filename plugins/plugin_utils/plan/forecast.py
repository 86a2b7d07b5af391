"""What a run will take, from its rounds, the rates of its links and what earlier runs took."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...module_utils.contract.schedule import Case
from ...module_utils.contract.workload import sweep_points
from ..model.forecast import Forecast, Stretch, Timings
from ..model.text import show_rate
from ..model.traits import Traits
from . import pace
from .rates import Rate
from .work import Work

_PAYLOAD_SHARE = 0.95  # of a link's rate
_LOCAL_GB_S, _STORAGE_GB_S = 5, 1  # assumed
_LONG_SECONDS = 3600

_BLOCK = 4096  # that a file or a folder takes at least
_RUN_BYTES, _NODE_BYTES, _GPU_BYTES = 70_000, 28_000, 6_000
_RESULT_BYTES, _ROW_BYTES = 2_300, 900  # in all reports together
_LOG_BYTES = {"probe": (1_700, 400), "nixlbench": (9_000, 170)}  # of a test, and of each row
_TESTS_IN_PAGE, _PACKED_SHARE = 200, 0.02  # the page holds the logs of the others compressed


@dataclass(frozen=True)
class Site:
    """Where a run takes place."""

    traits: Traits
    engine: str
    nodes: int
    gpus: int  # of a node
    rails: int
    forks: int
    oversubscription: float = 1
    is_one_machine: bool = False
    rates: Mapping[str, Rate] = field(default_factory=dict)  # by case, where one is known
    links: Mapping[str, int] = field(default_factory=dict)  # by case: that a test uses at once
    kept: int = 0  # tests that it takes over from the run that it resumes
    notes: Sequence[str] = ()  # what else is assumed, or not counted


def workload_of(case: Case, pattern: str | None) -> str:
    """Equal for tests that do the same, in whichever suite."""
    what = [case["options"], case["runtime"], case.get("within_clique"), case.get("spans"), pattern]
    return hashlib.sha256(json.dumps(what, sort_keys=True).encode()).hexdigest()[:16]


def path_of(case: Case) -> str:
    """Equal for tests whose large blocks are equally fast."""
    memory = (case["effective"].get(f"{role}_seg_type", "") for role in case["gpus"])
    return " ".join(
        [case["effective"]["backend"], *memory, *["NVLink"] * ("within_clique" in case)]
    )


def _assumed(case: Case, site: Site) -> Rate:
    if "target" not in case["roles"]:
        return Rate(_STORAGE_GB_S, f"an assumed {_STORAGE_GB_S} GB/s for storage")
    if site.is_one_machine:
        return Rate(_LOCAL_GB_S, f"an assumed {_LOCAL_GB_S} GB/s within one machine")
    gb_s = pace.SLOW_RAIL_GB_S if site.rails > 1 else pace.SLOW_GB_S
    return Rate(gb_s, f"an assumed {gb_s * 8:g} Gbit/s a link")


def rate_of(case: Case, site: Site, earlier: Timings) -> Rate:
    """That the payload of one link reaches."""
    if found := site.rates.get(case["name"]):
        return Rate(_PAYLOAD_SHARE * found.gb_s, f"{found.source} ({show_rate(found.gb_s)} GB/s)")
    if measured := earlier.gb_s.get(path_of(case)):
        return Rate(measured, f"the rate last measured ({show_rate(measured)} GB/s)")
    return _assumed(case, site)


@dataclass(frozen=True)
class _Estimate:
    stretch: Stretch
    traffic_bytes: float
    log_bytes: float  # of one test
    source: str  # of its pace


def _rows(case: Case) -> int:
    return len(
        case["options"]["phases"] if pace.is_elastic(case) else sweep_points(case["effective"])
    )


def _estimate(work: Work, site: Site, earlier: Timings) -> _Estimate:
    case, rate = work.case, rate_of(work.case, site, earlier)
    source = rate.source
    if pace.is_elastic(case):
        seconds, size = pace.elastic(case, bool(site.gpus)), 0.0
        source = "an assumed time for each phase"
    elif work.pattern:
        # Only bisection crosses the uplinks with all its flows.
        sharing = site.oversubscription if work.pattern == "bisection" else work.crowd
        seconds, size = pace.flow(case, rate.gb_s / sharing)
    else:
        seconds, size = pace.transfers(case, rate.gb_s * site.links.get(case["name"], 1))
        seconds += max(0, pace.overhead(case) + earlier.extra_seconds.get(case["runtime"], 0))
    workload, found = workload_of(case, work.pattern), site.rates.get(case["name"])
    line_gb_s = found.gb_s if found else None
    # The same test on the same links takes the same time, also where their rate is not its limit.
    is_same = line_gb_s is None or line_gb_s == earlier.line_gb_s.get(workload)
    if is_same and workload in earlier.seconds:
        seconds, source = earlier.seconds[workload], "the times last measured"
    seconds = work.rounds * (min(seconds, case["timeout"]) + pace.BETWEEN_ROUNDS)
    if work.pattern and site.engine == "probe":  # a rail then has several flows, each in a process
        seconds += pace.PROBE_START_SECONDS
    name, is_load = work.pattern or case["name"], bool(work.pattern)
    of_test, of_row = _LOG_BYTES[site.engine]
    usual_log = (of_test + of_row * _rows(case)) * max(1, len(case["roles"]) / 2)
    return _Estimate(
        Stretch(name, work.rounds, round(seconds, 2), is_load, line_gb_s),
        work.tests * size if "target" in case["roles"] else 0,
        earlier.log_bytes.get(workload, usual_log),
        source,
    )


def _disk_bytes(works: Sequence[Work], estimates: Sequence[_Estimate], site: Site) -> float:
    """As `du` counts it, for which small files are large."""
    tests = sum(work.tests for work in works)
    in_page = _PACKED_SHARE + min(1, _TESTS_IN_PAGE / max(1, tests + site.kept))
    total = 0.0
    for work, own in zip(works, estimates, strict=True):
        # Two folders, a record and a log for each rank, and the course of a flow.
        files = 2 + 2 * len(work.case["roles"]) + bool(work.pattern)
        logs = _BLOCK * (files + own.log_bytes // _BLOCK)
        reports = _RESULT_BYTES + _ROW_BYTES * _rows(work.case) + in_page * own.log_bytes
        total += work.tests * (logs + reports)
    total += site.kept * (total / tests if tests else 8 * _BLOCK)
    return total + _RUN_BYTES + site.nodes * (_NODE_BYTES + _GPU_BYTES * site.gpus)


def _basis(estimates: Sequence[_Estimate], site: Site, earlier: Timings) -> Iterator[str]:
    # One of each kind, and the longest stretch gives its figure.
    by_length = sorted(estimates, key=lambda own: -own.stretch.seconds)
    sources: dict[str, str] = {}
    for source in (own.source for own in by_length):
        sources.setdefault(source.partition(" (")[0], source)
    yield from sources.values()
    yield f"the overheads of run {earlier.run_id}" if earlier.run_id else "usual overheads"
    yield from site.notes


def of_work(works: Sequence[Work], site: Site, earlier: Timings) -> Forecast:
    estimates = [_estimate(work, site, earlier) for work in works]
    judged = site.kept + sum(work.tests for work in works)
    usual = pace.phases(site.traits, site.engine, site.nodes, site.forks, judged)
    phases = {name: seconds * earlier.slowness.get(name, 1) for name, seconds in usual.items()}
    stretches = [own.stretch for own in estimates]
    seconds = pace.ANSIBLE_START_SECONDS + sum(phases.values()) + sum(s.seconds for s in stretches)
    return Forecast(
        nodes=site.nodes,
        tests=sum(work.tests for work in works if not work.pattern),
        rounds=sum(work.rounds for work in works if not work.pattern),
        seconds=round(seconds),
        traffic_bytes=round(sum(own.traffic_bytes for own in estimates)),
        disk_bytes=round(_disk_bytes(works, estimates, site)),
        stretches=stretches,
        closing_seconds=round(phases[pace.CLOSING], 2),
        basis=list(_basis(estimates, site, earlier)),
    )


def is_long(forecast: Forecast) -> bool:
    return forecast.seconds > _LONG_SECONDS


def with_sample(whole: Forecast, works: Sequence[Work], site: Site, earlier: Timings) -> Forecast:
    """`works` are those of the sample, which is a new run. Of a few nodes it has all pairs."""
    sample = of_work(works, replace(site, kept=0), earlier)
    return replace(whole, sample=sample) if sample.rounds < whole.rounds else whole
