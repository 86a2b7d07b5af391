"""Hold each test's figure against the expected rate, the fleet and a baseline."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from ...module_utils.contract.workload import LARGE_BLOCK
from ...module_utils.logs.contents import Row
from ..model import nvlink
from ..model.results import Reference, Speed, TestResult
from ..model.text import show_size
from ..settings.criteria import Criteria

NAMES: dict[Reference, str] = {
    "expected": "the expected rate",
    "fleet": "the fleet's median",
    "baseline": "the baseline",
}
_FASTEST_SHARE = 0.05
_SAME_LEVEL = 0.85
_OTHER_LEVEL = 0.8
_STRAY_EXCESS = 1.2  # up to this much over the ceiling, a retest may clear a figure
_POSTING_SHARE = 0.75


@dataclass(frozen=True)
class References:
    criteria: Criteria
    given: Mapping[str | None, float] = field(default_factory=dict)  # by node; None for all
    networks: Mapping[str, str | None] = field(default_factory=dict)  # equal on one machine
    healthy: Collection[str] = ()  # if they are known, they alone make the fleet
    baseline: Callable[[TestResult], float | None] | None = None
    fleets: Mapping[str, str] = field(default_factory=dict)  # equal for cases that are alike

    def crosses_machines(self, test: TestResult) -> bool:
        """Unless it is known not to."""
        near, far = (self.networks.get(node or "") for node in (test.initiator, test.target))
        is_one_node = test.target is not None and test.target == test.initiator
        return not (test.is_storage or is_one_node or (near and near == far))

    def given_rate(self, test: TestResult) -> float | None:
        if not self.given or test.is_storage or nvlink.is_over_nvlink(test.case):
            return None
        rates = (self.given[node] for node in test.nodes if node in self.given)
        return self.given.get(None) or min(rates, default=None)


def judged_row(test: TestResult, criteria: Criteria) -> Row | None:
    """The judged block size, in its largest batch. Of a hand-over, its pages."""
    rows = test.rows
    if test.kv:
        return rows[0] if test.kv.requests else None
    block = criteria.judged_block([row.block_size for row in rows])
    candidates = (row for row in rows if row.block_size == block)
    return max(candidates, key=lambda row: row.batch_size, default=None)


def figure_of(row: Row) -> float:
    return row.aggregate_gb_s or row.bandwidth_gb_s or 0.0


def _expected(test: TestResult, row: Row, references: References) -> float | None:
    links, shape = 1.0, (row.block_size, row.batch_size)
    if test.kv:
        links, shape = test.kv.links, (test.rows[-1].block_size // len(test.kv.legs), 1)
    if nvlink.is_over_nvlink(test.case):
        return links * nvlink.expected_gb_s(test.case, *shape)
    given = references.given_rate(test)
    return links * given if given else test.route.limit_gb_s if test.route else None


def measure(test: TestResult, references: References) -> None:
    """Find the test's figure, and fail one that the link cannot have carried."""
    row = judged_row(test, references.criteria) if test.passed else None
    if row is None:
        return
    speed = test.speed = Speed(row.block_size, row.batch_size, figure_of(row))
    expected = _expected(test, row, references)
    if test.kv:
        speed.control_gb_s = figure_of(test.rows[-1])
        if expected:
            test.kv.wire_ms = test.kv.total_bytes / expected / 1e6
            test.kv.wire_multiple = expected / speed.gb_s
    if not references.criteria.judge_speed:
        return
    speed.expected_gb_s, figure = expected, speed.held_against("expected")
    capacity = test.route.capacity_gb_s if test.route else None
    if nvlink.is_over_nvlink(test.case):
        return
    if capacity and figure > capacity:
        test.fail(f"wrong path: {figure:.4g} GB/s is more than its ports carry ({capacity:.4g})")
    elif figure > _STRAY_EXCESS * _ceiling(test, references.criteria):
        fail_as_too_fast(test)


def _ceiling(test: TestResult, criteria: Criteria) -> float:
    """Only where the ports are unknown: a given rate may be a modest one, as NVLink's is."""
    if nvlink.is_over_nvlink(test.case):
        return math.inf
    rate = test.speed and test.speed.expected_gb_s
    has_capacity = test.route and test.route.capacity_gb_s
    return rate * criteria.ceiling_percent / 100 if rate and not has_capacity else math.inf


def is_too_fast(test: TestResult, criteria: Criteria) -> bool:
    speed = test.speed if test.passed else None
    return bool(speed and speed.held_against("expected") > _ceiling(test, criteria))


def fail_as_too_fast(test: TestResult) -> None:
    assert test.speed and test.speed.expected_gb_s
    figure, rate = test.speed.held_against("expected"), test.speed.expected_gb_s
    test.fail(f"wrong path: {figure:.4g} GB/s is {figure / rate:.0%} of the expected rate")


def looks_staged(test: TestResult) -> bool:
    """RDMA posts a transfer and returns. A post that takes all the time is the CPU copying."""
    if not test.speed or (test.speed.expected_gb_s and test.status != "slow"):
        return False
    if nvlink.is_over_nvlink(test.case):
        return False
    shares = [
        row.avg_post_us / (row.avg_post_us + row.avg_tx_us)
        for row in test.rows
        if row.block_size >= LARGE_BLOCK
        and row.batch_size == 1
        and row.avg_post_us
        and row.avg_tx_us
    ]
    writes_gpu = test.op_type == "WRITE" and test.initiator_seg_type == "VRAM"
    return writes_gpu and bool(shares) and median(shares) > _POSTING_SHARE


def fleet_median(figures: Sequence[float], has_rate: bool) -> float:
    """The median of the fastest group: two slow nodes of six take part in most of the tests.

    Without a rate, even one figure far above the rest is all that shows what the links can do.
    """
    ranked = sorted(figures, reverse=True)
    place = min(max(1, math.ceil(len(ranked) * _FASTEST_SHARE) - 1), len(ranked) - 1)
    gaps = (n for n in range(place) if ranked[n + 1] < _OTHER_LEVEL * ranked[n])
    fast = ranked[place if has_rate and len(ranked) > 3 else next(gaps, place)]
    return median(figure for figure in ranked if figure >= _SAME_LEVEL * fast)


def _fleet_of(test: TestResult, references: References) -> Hashable:
    """Which tests should be equally fast. None for storage, and within one machine."""
    if not test.speed or not references.crosses_machines(test):
        return None
    route = test.route
    # Rails may differ in rate. Where that is known, the expected rate judges a whole rail.
    rail = test.rail if route and route.capacity_gb_s else None
    row = (test.speed.block_size, test.speed.batch_size)
    return (
        references.fleets.get(test.case, test.case),
        row,
        rail,
        bool(route and route.kind == "local"),
    )


def _fleet_medians(tests: Iterable[TestResult], references: References) -> dict[Hashable, float]:
    """As shares of the given rate, which may differ between nodes."""
    figures: dict[Hashable, list[float]] = defaultdict(list)
    controls: dict[Hashable, list[float]] = defaultdict(list)
    without_rate = set()
    for test in tests:
        if test.speed and test.passed and (fleet := _fleet_of(test, references)):
            figures[fleet].append(test.speed.gb_s / (references.given_rate(test) or 1))
            if not test.speed.expected_gb_s:
                without_rate.add(fleet)
            if references.healthy and all(node in references.healthy for node in test.nodes):
                controls[fleet].append(figures[fleet][-1])
    return {
        fleet: fleet_median(controls[fleet] or own, fleet not in without_rate)
        for fleet, own in figures.items()
        if len(own) > 1
    }


def compare(
    tests: Sequence[TestResult], retests: Sequence[TestResult], references: References
) -> None:
    """Set each figure's share of the reference that it misses most."""
    if not references.criteria.judge_speed:
        return
    medians = _fleet_medians(tests, references) if references.criteria.judge_fleet else {}
    for test in (*tests, *retests):
        speed = test.speed
        if speed is None:
            continue
        if typical := medians.get(_fleet_of(test, references)):
            speed.fleet_gb_s = typical * (references.given_rate(test) or 1)
        if references.baseline:
            speed.baseline_gb_s = references.baseline(test)
        rates = (speed.expected_gb_s, speed.fleet_gb_s, speed.baseline_gb_s)
        named = zip(NAMES, rates, strict=True)
        if shares := {name: speed.held_against(name) / rate for name, rate in named if rate}:
            speed.against = min(shares, key=shares.__getitem__)
            speed.share = shares[speed.against]


def shortfall(speed: Speed) -> str:
    assert speed.share is not None and speed.against
    reference = getattr(speed, f"{speed.against}_gb_s")
    shape = f"{'in pages of' if speed.control_gb_s else 'at'} {show_size(speed.block_size)}"
    if speed.control_gb_s and speed.against == "expected":
        shape = "in the contiguous control"
    return (
        f"{speed.held_against(speed.against):.4g} GB/s {shape} is {percent(speed.share)} "
        f"of {NAMES[speed.against]} ({reference:.4g} GB/s)"
    )


def retested(speed: Speed) -> str | None:
    """The figure of its retests. A hand-over's is told in milliseconds, elsewhere."""
    if not speed.retest_gb_s or speed.share is None or speed.control_gb_s:
        return None
    share = speed.share * speed.retest_gb_s / speed.gb_s
    return f"{speed.retest_gb_s:.4g} GB/s ({percent(share)})"


def percent(share: float) -> str:
    """Rounded down, so that a figure under a threshold never reads as reaching it."""
    return f"{math.floor(share * 100 + 1e-9)}%"
