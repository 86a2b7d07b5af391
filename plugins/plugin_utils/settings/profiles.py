"""What a pod needs on each fabric. docs/kubernetes.md describes the same."""

from dataclasses import dataclass, field
from typing import Any

AUTO, TCP = "auto", "tcp"
FOUND = "_nixlops_found_profile"  # the variable that says what `auto` stands for in a run
GKE_NETWORKS = "networking.gke.io.networks/rdma-[0-9]"
LOCKED_DOWN = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "runAsUser": 65532,
    "seccompProfile": {"type": "RuntimeDefault"},
}
# IPC_LOCK lifts the limit on locked memory only for root.
_PINS_MEMORY = {"capabilities": {"add": ["IPC_LOCK"]}, "runAsUser": 0}
# Without tcp a fall-back fails loudly, and without cuda_ipc the data crosses the NIC.
_VERBS = {"UCX_TLS": "rc_x,rc,dc_x,dc,cuda_copy"}


@dataclass(frozen=True)
class Profile:
    security: dict[str, Any] = field(default_factory=dict)
    rdma_resources: tuple[str, ...] = ()  # patterns, best first; the first is the default name
    host_network: bool = False
    env: dict[str, str] = field(default_factory=dict)
    backend: str = "UCX"
    resources: dict[str, str] = field(default_factory=dict)
    volumes: dict[str, dict[str, Any]] = field(default_factory=dict)  # by mount path


PROFILES = {
    TCP: Profile(),
    "restricted": Profile(security=LOCKED_DOWN),
    "infiniband": Profile(
        security=_PINS_MEMORY,
        rdma_resources=("rdma/ib", "rdma/*", "nvidia.com/mlnxnics"),
        env=_VERBS,
    ),
    "roce": Profile(
        security=_PINS_MEMORY,
        rdma_resources=("rdma/roce_gdr", "nvidia.com/roce_gdr", "rdma/*", GKE_NETWORKS),
        host_network=True,
        env=_VERBS,
    ),
    "efa": Profile(
        security={"privileged": True, "runAsUser": 0},
        rdma_resources=("vpc.amazonaws.com/efa",),
        host_network=True,
        env={"FI_PROVIDER": "efa", "FI_EFA_USE_DEVICE_RDMA": "1"},
        backend="LIBFABRIC",
        resources={"hugepages-2Mi": "5120Mi", "memory": "32Gi"},
        volumes={
            "/dev/shm": {"emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}},
            "/dev/hugepages": {"emptyDir": {"medium": "HugePages"}},
            "/dev/infiniband": {"hostPath": {"path": "/dev/infiniband"}},
        },
    ),
}
