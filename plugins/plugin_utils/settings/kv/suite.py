"""The suite `kv`: each hand-over as options, so that it is planned like any other test."""

from collections.abc import Mapping
from typing import Any

from ....module_utils.contract import kv
from ....module_utils.contract.kv import Traffic
from ....module_utils.errors import NixlopsError
from ..suites import Entry
from .request import Kv

NAME = "kv"
_DEFAULTS = {"backend": "UCX", "op_type": "READ"}
_MEMORY = ("initiator_seg_type", "target_seg_type")
_TAKEN = (*_DEFAULTS, *_MEMORY, "enable_pt", "enable_vmm", "check_consistency")
# An inventory may have these for the other suites. Here the model decides.
OF_SWEEPS = (
    *("start_block_size", "max_block_size", "start_batch_size", "max_batch_size"),
    *("num_iter", "warmup_iter", "large_blk_iter_ftr", "total_buffer_size"),
)
NOT_NIXLBENCH = (
    "nixlbench cannot run the suite kv: it cannot scatter pages, NIXL would merge its adjacent "
    "blocks, and it times only rank 0; leave nixlops_engine at auto, which takes the probe"
)


def _options(traffic: Traffic, operation: str) -> dict[str, Any]:
    """Its one row is the control, of all ranks together."""
    block = kv.control_bytes(traffic) * len(kv.legs(traffic))
    ranks = {
        f"num_{role}_dev": kv.ranks(traffic, kv.side_of(role, operation))
        for role in ("initiator", "target")
    }
    return ranks | {
        "start_block_size": block,
        "max_block_size": block,
        "num_iter": kv.least_waves(traffic) * traffic["in_flight"] + kv.CONTROLS,
        "warmup_iter": traffic["in_flight"] + 1,
        "large_blk_iter_ftr": 1,
        "total_buffer_size": kv.largest_pool_bytes(traffic),
        "kv": traffic,
    }


def entries(request: Kv, given: Mapping[str, Any], backend: str) -> list[Entry]:
    """In VRAM between GPU nodes, and else in DRAM, unless the user has chosen."""
    request.check_runnable()
    given = {name: value for name, value in given.items() if name not in OF_SWEEPS}
    if others := sorted(given.keys() - set(_TAKEN)):
        raise NixlopsError(f"the suite kv has no option {others[0]}; it has {', '.join(_TAKEN)}")
    shared = _DEFAULTS | {"backend": backend} | dict.fromkeys(_MEMORY, "DRAM") | given
    if shared["backend"] != "UCX":
        raise NixlopsError(f"the suite kv runs on the probe, with UCX and not {shared['backend']}")
    found = []
    for traffic in request.traffic():
        options = shared | _options(traffic, shared["op_type"])
        if given.keys().isdisjoint(_MEMORY):
            found.append(Entry(options | dict.fromkeys(_MEMORY, "VRAM"), only_if="gpus"))
            found.append(Entry(options, only_if="no_gpus"))
        else:
            found.append(Entry(options))
    return found
