"""What a plan of KV-cache hand-overs has of its own: its pairs, and the rails of its ranks."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import cycle, islice, zip_longest
from typing import NamedTuple

from ...module_utils.contract import schedule
from ...module_utils.contract.pairing import SAMPLE, spread
from ...module_utils.contract.schedule import Plan, Rail
from . import limits


class Sides(NamedTuple):
    prefill: list[str]
    decode: list[str]


def pairs(sides: Sides, pairing: str, operation: str, present: Collection[str]) -> list[list[str]]:
    """Initiator and target. `ring` gives each node one peer or more, and `sample` so many."""
    prefill, decode = ([node for node in side if node in present] for side in sides)
    many, few = sorted((prefill, decode), key=len, reverse=True)
    is_sample = pairing.startswith(SAMPLE)
    peers = int(pairing.removeprefix(SAMPLE)) if is_sample else 1 if pairing == "ring" else len(few)
    shifts = spread(range(len(few)), min(peers, len(few)))
    limits.check_tests(len(shifts) * len(many))
    found: dict[tuple[str, str], None] = {}
    for shift in shifts:
        for place, node in enumerate(many):
            # A node that is on both sides meets the next one in its own place.
            others = (few[(place + shift + step) % len(few)] for step in (0, 1))
            if peer := next((other for other in others if other != node), None):
                found[(node, peer) if many is prefill else (peer, node)] = None
    return [[a, b] if operation == "WRITE" else [b, a] for a, b in found]


def spans(rails: Sequence[Rail], ranks: int) -> list[list[int]]:
    """Groups that take in all rails. Each rank has a GPU of its own, as far as there are any."""
    by_gpu: dict[object, list[int]] = defaultdict(list)
    for number, rail in enumerate(rails):
        by_gpu[rail["gpu"] or number].append(number)
    gpus, found = list(by_gpu.values()), []
    # Each GPU's first rail, and then the second of those that have one.
    for turn in zip_longest(*gpus):
        anew = [number for number in turn if number is not None]
        again = [own[0] for own, number in zip(gpus, turn, strict=True) if number is None]
        for start in range(0, len(anew), ranks):
            found.append(list(islice(cycle([*anew[start:], *anew[:start], *again]), ranks)))
    return found


def add_spans(plan: Plan) -> None:
    if not (count := schedule.rail_count(plan)):
        return
    fullest = max(
        plan["nodes"], key=lambda node: sum(schedule.has_rail(node, n) for n in range(count))
    )
    rails = [*fullest["rails"], *[Rail(gpu=None, nic=None, cpus=None)] * count][:count]
    gpus = {rail["gpu"] for rail in rails} - {None}
    for case in plan["cases"]:
        if "kv" in case["effective"]:
            case["spans"] = spans(rails, max(map(case["roles"].count, case["roles"])))
            if (needed := max(case["gpus"].values())) > len(gpus) > 0:
                case["skip"] = f"needs {needed} GPUs, and nixlops_rails has {len(gpus)}"
