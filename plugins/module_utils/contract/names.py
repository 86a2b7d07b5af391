"""Names of what a run creates, in folders, etcd, Docker and Kubernetes."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache

# The architectures that NIXL runs on, and what images, Kubernetes and Go programs call them.
GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
ARCHITECTURES = {go_name: name for name, go_name in GO_ARCHITECTURES.items()}
RUN_LABEL = "nixlops.bench/run"
RUN_ID = "nixlops.bench/run-id"  # an annotation, since a label could not hold every id
GPU_LABEL = "nvidia.com/gpu.present"
FAKE_GPU_LABEL = "nixlops.bench/fake-gpus"
TCP_IS_GUESSED = "NIXLOPS_TCP_IS_GUESSED"  # set in a pod, if nothing showed that it needs RDMA


@lru_cache(maxsize=1 << 14)
def slug(name: str) -> str:
    """A file name that stands for this name alone, whatever characters it has."""
    safe = re.sub(r"[^A-Za-z0-9._-]|^[.-]", "_", name)[:48]
    if safe == name:
        return name
    return f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def signal_prefix(token: str) -> str:
    """Where the workers of a run keep their keys."""
    return f"nixlops/{token}/"


def group_prefix(token: str) -> str:
    """How the names of a run's nixlbench groups begin."""
    return f"nixlops-{token}-"


def nixlbench_keys(group: str) -> str:
    """How the keys that nixlbench writes for a group begin."""
    return f"xferbench/{group}"
