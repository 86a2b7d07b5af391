"""The rails and devices that a test has used. Of a hand-over's, only some may be to blame."""

import math
from collections.abc import Sequence

from ..model.hand_over import Leg
from ..model.results import TestResult

Seat = tuple[int | None, str | None]
_LAGGING = 1.25  # times the fastest leg's time


def _lagging(test: TestResult, legs: Sequence[Leg]) -> list[Leg]:
    """Those that are nearer to the slowest than to the fastest."""
    by_control = test.speed and test.speed.against == "expected"
    times = [leg.control_ms if by_control else leg.hand_over_ms for leg in legs]
    limit = max(_LAGGING * min(times), math.sqrt(min(times) * max(times)))
    return [leg for leg, time in zip(legs, times, strict=True) if time > limit]


def of(test: TestResult, node: str | None = None, legs: Sequence[Leg] = ()) -> list[Seat]:
    """On this node, or on both; of these legs, or of all."""
    if not (test.kv and test.kv.legs):
        roles = (role for role in ("initiator", "target") if node in (None, getattr(test, role)))
        return [(test.rail, test.devices.get(role)) for role in roles]
    found = []
    for leg in legs or test.kv.legs:
        found += [(leg.prefill_rail, leg.prefill_device)] * (node in (None, test.kv.prefill))
        found += [(leg.decode_rail, leg.decode_device)] * (node in (None, test.kv.decode))
    return found


def at_fault(test: TestResult, node: str | None = None) -> list[Seat]:
    if test.kv and test.kv.legs:
        return of(test, node, _lagging(test, test.kv.legs) if test.status == "slow" else ())
    # Where a hand-over has broken off, nothing tells its rails apart.
    return [(None, None)] if test.kv and len(test.ranks) > 2 else of(test, node)


def rail_of(test: TestResult, node: str, port: str) -> int | None:
    if not test.kv:
        return test.rail
    seats = of(test, node) if test.kv.legs else []
    return next((rail for rail, devices in seats if port in str(devices).split(",")), None)
