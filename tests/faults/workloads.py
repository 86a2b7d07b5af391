"""What a run does when a fault strikes. Each has four tests."""

from collections.abc import Callable
from typing import NamedTuple

from support.hand_overs import SMALL_MODEL

TESTS = 4
_OF_THREE = [(0, 1), (1, 2), (2, 0), (1, 0)]
_OF_FOUR = [(0, 1), (1, 2), (2, 3), (3, 0)]


class Workload(NamedTuple):
    settings: Callable  # of a site
    ranks: int = 2
    strikes_flows: bool = False


def _tests(site):
    test = {"op_type": "WRITE", "start_block_size": "4MiB", "max_block_size": "4MiB"}
    test |= {"num_iter": site.iterations, "warmup_iter": 1, "large_blk_iter_ftr": 1}
    pairs = _OF_FOUR if len(site.nodes) == 4 else _OF_THREE
    named = [[site.nodes[end] for end in pair] for pair in pairs]
    return {"suite": [test], "pairs": named, "load": "none"}


def _load(site):
    return _tests(site) | {"load": ["duplex", "incast", *["bisection"] * (len(site.nodes) == 4)]}


def _hand_overs(site):
    """Two ranks a side. A request is 4 MiB, as a test's block is."""
    request = {"kv_model": SMALL_MODEL, "kv_tokens": 512, "kv_tp": 2}
    return _tests(site) | request | {"suite": "kv", "kv_requests": min(site.iterations, 100)}


WORKLOADS = {
    "tests": Workload(_tests),
    "load": Workload(_load, strikes_flows=True),
    "hand-overs": Workload(_hand_overs, ranks=4),
}
