"""A hand-over's figures, from the times that rank 0 has reported."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from ...module_utils.contract import kv
from ...module_utils.contract.kv import Timings, Traffic
from ...module_utils.contract.schedule import Test
from ...module_utils.logs.contents import Row
from ..model.hand_over import HandOver, Leg
from ..model.results import TestResult

_ROLES = ("initiator", "target")
_TAILS = (99, 95, 90)
_MS = 1000


def _roles(test: Test) -> dict[kv.Side, str]:
    return {kv.side_of(role, test.case["effective"]["op_type"]): role for role in _ROLES}


def ranks_of(test: Test) -> Iterator[dict[str, int]]:
    """The two ranks of each leg, by their roles. Any other test is one leg."""
    roles = test.case["roles"]
    if "kv" not in test.case["effective"]:
        yield {"initiator": 0, "target": len(roles) - 1}
        return
    sides = {role: side for side, role in _roles(test).items()}
    for leg in kv.legs(test.case["effective"]["kv"]):
        yield {role: roles.index(role) + leg.rank(sides[role]) for role in _ROLES}


def planned(test: Test) -> HandOver:
    traffic: Traffic = test.case["effective"]["kv"]
    prefill, decode = (getattr(test, _roles(test)[side]) for side in kv.SIDES)
    return HandOver(
        model=traffic["model"],
        dtype=traffic["dtype"],
        tokens=traffic["tokens"],
        page_tokens=traffic["page_tokens"],
        in_flight=traffic["in_flight"],
        prefill=prefill,
        decode=decode,
        prefill_tp=traffic["prefill_tp"],
        decode_tp=traffic["decode_tp"],
        bytes_per_rank=kv.bytes_per_rank(traffic),
        total_bytes=kv.total_bytes(traffic),
        descriptors=kv.descriptors(traffic),
        descriptor_bytes=kv.legs(traffic)[0].length,
        target_ms=traffic["target_ms"],
    )


def flaws(test: Test, timings: Timings | None) -> Iterator[str]:
    traffic: Traffic = test.case["effective"]["kv"]
    if timings is None:
        yield "the log has no times of hand-overs"
        return
    waves, legs = len(timings["waves"]), len(kv.legs(traffic))
    lists = (timings["requests"], timings["posting"], timings["legs"], timings["control_legs"])
    counts = list(map(len, lists))
    if waves < kv.least_waves(traffic) or counts != [
        waves * traffic["in_flight"],
        waves,
        legs,
        legs,
    ]:
        yield "the log has other times of hand-overs than were asked for"


def _set_times(figures: HandOver, timings: Timings) -> None:
    ranked, waves = sorted(timings["requests"]), timings["waves"]
    figures.requests = len(ranked)
    figures.hand_over_ms, figures.slowest_ms = median(ranked) * _MS, ranked[-1] * _MS
    # A percentile needs at least one request beyond it.
    if tail := next((p for p in _TAILS if len(ranked) * (100 - p) >= 100), None):
        figures.tail_percentile = tail
        figures.tail_ms = ranked[math.ceil(len(ranked) * tail / 100) - 1] * _MS
    figures.posting_share = median(p / w for p, w in zip(timings["posting"], waves, strict=True))
    figures.requests_per_second = len(ranked) / sum(waves)


def _links(test: Test, devices: Sequence[Mapping[str, str]]) -> float:
    """All legs are of one size, so the link that has most of them sets the time."""
    legs: Counter[object] = Counter()
    for ranks, used in zip(ranks_of(test), devices, strict=True):
        for role, rank in ranks.items():
            way = frozenset(used.get(role, "all").split(","))
            legs[role, rank if test.case.get("within_clique") else way] += 1
    return len(devices) / max(legs.values())


def measure(
    test: Test, result: TestResult, timings: Timings, devices: Sequence[Mapping[str, str]]
) -> None:
    """`devices` are those of each leg, by role. The result's only row so far is the control's."""
    traffic: Traffic = test.case["effective"]["kv"]
    figures, [control], roles = result.kv, result.rows, _roles(test)
    assert figures and control.bandwidth_gb_s
    _set_times(figures, timings)
    figures.control_ms = figures.total_bytes / control.bandwidth_gb_s / 1e6
    figures.links = _links(test, devices)
    scale = figures.total_bytes / control.block_size  # the control of a small cache is larger
    columns = (kv.legs(traffic), ranks_of(test), devices, timings["legs"], timings["control_legs"])
    figures.legs = [
        Leg(
            leg.prefill,
            leg.decode,
            prefill_rail=test.rail_of(ranks[roles["prefill"]]),
            decode_rail=test.rail_of(ranks[roles["decode"]]),
            prefill_device=used.get(roles["prefill"]),
            decode_device=used.get(roles["decode"]),
            hand_over_ms=paged * _MS,
            control_ms=whole * scale * _MS,
        )
        for leg, ranks, used, paged, whole in zip(*columns, strict=True)
    ]
    seconds = median(timings["waves"]) / figures.in_flight
    gb_s, latency = figures.total_bytes / seconds / 1e9, seconds / figures.descriptors * 1e6
    paged_row = Row(figures.descriptor_bytes, figures.descriptors, gb_s, avg_latency_us=latency)
    result.rows = [paged_row, control]
