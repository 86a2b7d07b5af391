"""What one test, and Ansible's work around the tests, take where no earlier run says.

The figures are those of the test hosts on an idle machine, unless they are said to be assumed.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...module_utils.contract import kv
from ...module_utils.contract.schedule import Case
from ...module_utils.contract.workload import iterations, payload_bytes, sweep_points
from ...module_utils.elastic.phases import terms
from ..model.traits import Traits


class Overhead(NamedTuple):
    """Of a test beside its transfers, in seconds, without GPUs."""

    usual: float
    in_bounds: float  # in its place, for the least and the ample time of a Slurm job
    per_row: float


OVERHEADS = {
    "direct": Overhead(0.02, 0.2, 0),
    "none": Overhead(0.1, 0.2, 0),
    "asio": Overhead(0.4, 1, 0.2),
    "etcd": Overhead(13, 6, 6),
}
BETWEEN_ROUNDS = 0.02  # in which the workers find each other
PROBE_START_SECONDS = 1  # its process then serves test after test
CHECKING_GB_S = 1  # of scattered pages
SLOW_RAIL_GB_S, SLOW_GB_S = 12.5, 1.25  # assumed, where no rate is known

_CHECKING_BLOCKS_GB_S = 5
_JUDGING_SECONDS = 0.001  # of a test, in all waves of retests
_CUDA_SECONDS = 1.6  # on an H100, for nixlbench, which starts it in every test
_SECONDS_A_TRANSFER, _SECONDS_A_DESCRIPTOR = 20e-6, 10e-6
_SECONDS_A_RANK = 0.3  # of a hand-over or a drill, whose processes start for each test
_CONTROL_SECONDS = 0.2  # for which a hand-over repeats its control
_DRILL_PHASE_SECONDS = 0.4
_ELASTIC_PHASE_SECONDS = 15  # assumed, for NIXL's own test
_FLOW_EXTRA_BLOCKS = 2  # one connects, and one is under way at the stop
_FLOW_SECONDS = {"direct": 0.2, "asio": 0.5}  # its barriers, and its stop


def is_elastic(case: Case) -> bool:
    return "phases" in case["options"]


def elastic(case: Case, has_gpus: bool) -> float:
    """NIXL's own test ends at once where it finds no GPU."""
    phases = case["options"]["phases"]
    if case["options"]["kind"] != "drill":
        return _ELASTIC_PHASE_SECONDS * len(phases) * has_gpus + OVERHEADS["none"].usual
    return _SECONDS_A_RANK * len(terms(phases)) + _DRILL_PHASE_SECONDS * len(phases)


def overhead(case: Case) -> float:
    options, own = case["effective"], OVERHEADS[case["runtime"]]
    points = sweep_points(options)
    seconds = own.usual + own.per_row * len(points)
    if "kv" in options:
        return seconds + _SECONDS_A_RANK * len(case["roles"])
    if case["runtime"] in ("asio", "etcd") and any(case["gpus"].values()):
        seconds += _CUDA_SECONDS
    elif options["check_consistency"]:
        seconds += sum(block * batch for block, batch in points) / _CHECKING_BLOCKS_GB_S / 1e9
    return seconds


class Transfers(NamedTuple):
    """Of one test."""

    seconds: float
    size: float  # in bytes


def _hand_overs(options: Mapping[str, Any], gb_s: float) -> Transfers:
    traffic = options["kv"]
    in_flight, control = traffic["in_flight"], options["max_block_size"]
    wave = in_flight * kv.total_bytes(traffic)
    beside = _SECONDS_A_DESCRIPTOR * kv.descriptors(traffic)
    beside += options["check_consistency"] * kv.bytes_per_rank(traffic) / CHECKING_GB_S / 1e9
    seconds = wave / gb_s / 1e9 + in_flight * beside
    most = (traffic["requests"] or kv.MOST_REQUESTS) / in_flight
    waves = 1 + max(kv.least_waves(traffic), math.ceil(min(most, kv.SAMPLING_SECONDS / seconds)))
    controls = control * (1 + kv.CONTROLS * math.ceil(_CONTROL_SECONDS * gb_s * 1e9 / control))
    return Transfers(waves * seconds + controls / gb_s / 1e9, waves * wave + controls)


def transfers(case: Case, gb_s: float) -> Transfers:
    """`gb_s` is that of all its links together."""
    options = case["effective"]
    if "kv" in options:
        return _hand_overs(options, gb_s)
    size = payload_bytes(options) * max(options["num_initiator_dev"], options["num_target_dev"])
    count = sum(iterations(options, "num_iter", block) for block, _ in sweep_points(options))
    return Transfers(size / gb_s / 1e9 + count * _SECONDS_A_TRANSFER, size)


def flow(case: Case, gb_s: float) -> Transfers:
    """With its overhead. It is stopped after its first row."""
    options = case["effective"]
    blocks = options["warmup_iter"] + options["num_iter"] + _FLOW_EXTRA_BLOCKS
    size = blocks * options["start_block_size"]
    first_row: Case = {**case, "effective": options | {"max_batch_size": 1}}
    return Transfers(size / gb_s / 1e9 + overhead(first_row) + _FLOW_SECONDS[case["runtime"]], size)


class _Cost(NamedTuple):
    fixed: float
    a_batch: float  # of as many nodes as there are forks
    a_node: float


PREFLIGHT, STARTING, CLOSING = "preflight", "starting", "closing"
ANSIBLE_START_SECONDS = 1
_PHASES = {
    PREFLIGHT: _Cost(0.3, 0.15, 0.11),  # from the opening of the run to its plan
    STARTING: _Cost(0.7, 0.25, 0.17),  # from there to the first round
    CLOSING: _Cost(0.45, 0.1, 0.04),  # from the last round to the verdict
}
_THREAD_SHARE = 0.2  # of a fork's cost, where one task serves all nodes
_CONTAINER_SECONDS = 4


def phases(traits: Traits, engine: str, nodes: int, forks: int, tests: int) -> dict[str, float]:
    """The seconds of each."""
    batches, processes = math.ceil(nodes / forks), float(nodes)
    if traits.once:
        batches, processes = 1, _THREAD_SHARE * nodes
    found = {
        name: cost.fixed + cost.a_batch * batches + cost.a_node * processes
        for name, cost in _PHASES.items()
    }
    found[PREFLIGHT] += 0 if traits.why_no_image else _CONTAINER_SECONDS
    found[STARTING] += PROBE_START_SECONDS if engine == "probe" else 0
    found[CLOSING] += _JUDGING_SECONDS * tests
    return found
