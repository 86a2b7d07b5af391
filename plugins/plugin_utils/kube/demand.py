"""The resources that a worker's pod asks for, given its tests."""

from collections.abc import Iterator, Mapping, Sequence

from ...module_utils.contract.patterns import (
    DEFAULT_PATTERN,
    MAX_FLOW_BATCH,
    MAX_FLOW_BLOCK,
    PATTERNS,
)
from ...module_utils.contract.workload import (
    ENGINE_BYTES,
    MEMORY_SHARE,
    bytes_needed,
    process_roles,
)
from ...module_utils.errors import NixlopsError
from ...module_utils.overlay import merge
from ..settings import values
from ..settings.elastic import runs_ep
from ..settings.flags import DEFAULTS
from ..settings.groups import Settings
from .nodes import amount

_MIB = 1 << 20
# Dynamo's figures, and ours for a pod without a GPU.
_WITH_GPUS, _WITHOUT_GPUS = {"cpu": "10", "memory": "5Gi"}, {"memory": "1Gi"}
_IDLE_CPU = "250m"
_RAILS_BUFFER = 2048 * _MIB  # rails with larger ones take turns, so that the pod still fits
_WORKERS_CPUS = 2  # beside one for each engine, which polls without pause


def _is_shared(resource: str) -> bool:
    """One share of such a resource has all its NICs."""
    return resource.startswith("rdma/")


def _flows(settings: Settings) -> int:
    """The most that a rail may have at once."""
    named = settings.load.patterns if settings.tests_links else []
    patterns = [DEFAULT_PATTERN] if named is None else named
    return max((PATTERNS[pattern].most_flows for pattern in patterns), default=0)


class Demand:
    def __init__(self, settings: Settings) -> None:
        self._pods, self._entries = settings.pods, settings.tests.entries
        self._elastic = settings.elastic
        has_rdma = self._pods.profile.rdma_resources or self._pods.rdma_resource
        has_rails = settings.links.rails and has_rdma and settings.tests_links
        insists = settings.links.insists_on_rails or runs_ep(self._elastic)
        self.claims_all = bool(has_rails or insists)
        self.gpus = self._gpus_needed() if self._pods.with_gpus else 0
        self._rails_at_once = settings.tests_links and settings.load.rails_at_once
        rails = settings.links.rails
        self._count_of_rails = len(rails) if isinstance(rails, list) else None if rails else 1
        self._load = _flows(settings)

    def check_same(self, other: "Demand") -> None:
        ours, theirs = (vars(demand._pods) | vars(demand) for demand in (self, other))
        for name in ours:
            if ours[name] != theirs[name]:
                setting = name.strip("_").removeprefix("with_").replace("_", " ")
                raise NixlopsError(f"all pods are alike, but its variables give other {setting}")

    def _gpus_needed(self) -> int:
        counts = [1]
        for entry in self._entries:
            options = DEFAULTS | entry.options
            on_gpu = [r for r in process_roles(options) if options[f"{r}_seg_type"] == "VRAM"]
            counts += [options[f"num_{role}_dev"] for role in on_gpu]
        return max(counts)

    def _rails(self, devices: Mapping[str, str]) -> int:
        """That run at once, each with a GPU of its own. The plan splits what proves too much."""
        if not self._rails_at_once:
            return 1
        gpus = amount(devices, self._pods.gpu_resource)
        nics = (amount(devices, name) for name in devices if "/" in name and not _is_shared(name))
        claimed = int(gpus or max(nics, default=0)) if self.claims_all else 0
        return self._count_of_rails or claimed or 1

    def _memory_needed(self, alone: bool, has_vram: bool, rails: int) -> int:
        if self._elastic:
            return (self._elastic["processes"] + 1) * ENGINE_BYTES[has_vram]
        needs = [0]
        for entry in self._entries:
            options = DEFAULTS | entry.options
            if entry.only_if != ("no_gpus" if has_vram else "gpus"):
                roles = process_roles(options)
                processes = len(roles) if alone else max(map(roles.count, roles))
                buffers = bytes_needed(options, "DRAM", alone) / MEMORY_SHARE
                needs.append(int(buffers) + processes * ENGINE_BYTES[has_vram])
                if "target" in roles and not alone:
                    # A hand-over's buffers are already those of all its rails.
                    of_rail = 0 if "kv" in options else min(int(buffers), _RAILS_BUFFER)
                    needs.append(rails * (of_rail + ENGINE_BYTES[has_vram]))
                    flow = MAX_FLOW_BATCH * min(options["max_block_size"], MAX_FLOW_BLOCK)
                    each = flow * bool(buffers) + ENGINE_BYTES[has_vram]
                    needs.append(rails * self._load * each)
        return max(needs)

    def _claimable(self, rdma_resources: Sequence[str]) -> list[str]:
        names = [self._pods.gpu_resource] * bool(self.gpus) + list(rdma_resources)
        return [name for name in names if self.claims_all and name not in self._pods.resources]

    def all_devices(
        self, allocatable: Mapping[str, str], rdma_resources: Sequence[str]
    ) -> dict[str, str]:
        """What a pod claims for rails or nixl_ep. That includes what its node has lost."""
        least = {self._pods.gpu_resource: self.gpus}
        return {
            name: "1"
            if _is_shared(name)
            else str(max(amount(allocatable, name), least.get(name, 1)))
            for name in self._claimable(rdma_resources)
        }

    def uncounted(self, known: Mapping[str, str], rdma_resources: Sequence[str]) -> list[str]:
        """Of a node that cannot be read: those of which a pod might get only some."""
        names = self._claimable(rdma_resources)
        return [name for name in names if name not in known and not _is_shared(name)]

    def left_out(self, allocatable: Mapping[str, str]) -> Iterator[str]:
        """Of the devices that the rails need, by the user's own choice."""
        for name, given in self._pods.resources.items() if self.claims_all else ():
            is_fewer = given and amount({name: given}, name) < amount(allocatable, name)
            if is_fewer and "/" in name and not _is_shared(name):
                yield f"only {given} of its {allocatable[name]} {name}"

    def resources(
        self,
        rdma_resource: str | None,
        alone: bool,
        devices: Mapping[str, str] | None = None,
        is_fake: bool = False,
    ) -> dict[str, dict[str, str]]:
        """Requests equal limits, but that a pod without real GPUs has no limit on its CPU."""
        has_vram = bool(self.gpus) and not is_fake
        ours = {**(_WITH_GPUS if has_vram else _WITHOUT_GPUS), **self._pods.profile.resources}
        rails = self._rails(merge(dict(devices or {}), self._pods.resources))
        cpus = rails * max(1, self._load) + _WORKERS_CPUS
        if "cpu" in ours and cpus > int(ours["cpu"]):
            ours["cpu"] = str(cpus)
        needed = self._memory_needed(alone, has_vram, rails)
        if needed > values.size("memory", ours["memory"]):
            ours["memory"] = f"{-(-needed // _MIB)}Mi"
        ours |= {self._pods.gpu_resource: str(self.gpus)} if self.gpus else {}
        ours |= {rdma_resource: "1"} if rdma_resource else {}
        limits = merge(ours | dict(devices or {}), self._pods.resources)
        return {"requests": {"cpu": _IDLE_CPU, **limits}, "limits": limits}
