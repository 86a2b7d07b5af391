"""Tests over NVLink between nodes: who can take part, how to tell one, and what it should reach."""

import re
from collections import Counter
from collections.abc import Mapping

from ...module_utils.facts.stack import Stack

MNNVL = "UCX_CUDA_IPC_ENABLE_MNNVL"
IMEX_FIX = (
    "run nvidia-imex with the same nodes_config.cfg on all nodes of the clique, and give the "
    "worker a channel in /dev/nvidia-caps-imex-channels; on Kubernetes see the check compute-domain"
)
# What large transfers reach, of 450 and 900 GB/s. A case's name ends with its generation.
_GB_S = {"nvlink4": 350, "nvlink5": 700}
# A link is idle while the CPU posts a copy and waits for it, which at this speed shows.
_SECONDS_A_TRANSFER, _SECONDS_A_BLOCK = 40e-6, 5e-6


def shared(cliques: Mapping[str, str | None]) -> dict[str, str]:
    """Of each node's clique, those that have another node."""
    sizes = Counter(cliques.values())
    return {node: clique for node, clique in cliques.items() if clique and sizes[clique] > 1}


def imex_lack(stack: Stack) -> str | None:
    """Why the node cannot share GPU memory with another."""
    if stack["imex"]["running"] is False:
        return "nvidia-imex does not run"
    return None if stack["imex_channels"] else "the worker can open no IMEX channel"


def generation(gpu_model: str) -> str:
    return "nvlink4" if re.search(r"\bGH\d", gpu_model) else "nvlink5"


def is_over_nvlink(case: str) -> bool:
    return case.rpartition("-")[2] in _GB_S


def expected_gb_s(case: str, block_size: int, batch_size: int) -> float:
    gigabytes = block_size * batch_size / 1e9
    idle = _SECONDS_A_TRANSFER + batch_size * _SECONDS_A_BLOCK
    return gigabytes / (gigabytes / _GB_S[case.rpartition("-")[2]] + idle)
