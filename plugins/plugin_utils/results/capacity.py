"""What a node's ports, and the PCIe links on the way to them, let one test reach."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ...module_utils.facts import pcie
from ...module_utils.facts.node import NodeFacts
from ..model.ports import allows_rdma, is_usable, line_rate, pcie_gb_s, pcie_path

Shares = Mapping[str, float]  # of a test's data, by port


@dataclass(frozen=True)
class Ports:
    """A node's ports, to their rates in Gbit/s."""

    network: str | None = None
    rdma: Mapping[str, float | None] = field(default_factory=dict)  # those that the worker can use
    interfaces: Mapping[str, float | None] = field(default_factory=dict)
    efa: frozenset[str] = frozenset()
    links: Mapping[str, pcie.Link] = field(default_factory=dict)
    # By port, and by a GPU's UUID and number. None for a GPU whose data goes straight to the CPU.
    cards: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, facts: NodeFacts) -> "Ports":
        stack = facts["stack"]
        usable = list(filter(is_usable, stack["ports"]))
        efa = frozenset(port["name"] for port in usable if port.get("kind") == "EFA")
        # EFA's PCIe link is the hypervisor's invention.
        cards = {port["name"]: port.get("card") for port in usable if port["name"] not in efa}
        for number, gpu in enumerate(stack["gpu_details"]):
            card = None if gpu.get("is_on_c2c") else pcie.card(gpu["bus_id"] or "")
            cards |= dict.fromkeys((str(number), gpu["uuid"] or ""), card)
        rates = {port["name"]: line_rate(port) for port in usable}
        return cls(facts["network"], rates, stack["interfaces"], efa, stack.get("pcie", {}), cards)

    def may_use_rdma(self, env: Mapping[str, str]) -> bool:
        return bool(self.rdma) and allows_rdma(env, self.interfaces)

    def _gb_s(self, name: str) -> float:
        return (self.rdma.get(name) or self.interfaces.get(name) or 0) / 8

    def capacity(self, devices: Iterable[str]) -> float | None:
        rates = list(map(self._gb_s, devices))
        return sum(rates) if rates and all(rates) else None

    def wire_limit(self, shares: Shares) -> float | None:
        """The shares are fixed, so the port that is full first holds the others back."""
        limits = (self._gb_s(name) / share for name, share in shares.items() if share)
        return min(limits, default=None) or None

    def pcie_loads(self, shares: Shares, gpu: str | None) -> dict[tuple[str, bool], float]:
        """How much of each link 1 GB/s takes, by its card and whether it is on the NIC's side.

        `gpu` is None for host memory, and empty where it is unknown.
        """
        to_gpu = pcie_path(self.links, self.cards.get(gpu or ""))
        loads: dict[tuple[str, bool], float] = defaultdict(float)
        for name, share in shares.items():
            to_nic = pcie_path(self.links, self.cards.get(name))
            if gpu is not None and gpu not in self.cards:
                to_nic = to_nic[:1]
            for card in {*to_nic} ^ {*to_gpu} if to_nic and share else ():
                link, is_of_nic = self.links[card], card in to_nic
                # An idle GPU has lowered its link's speed, and raises it again for a transfer.
                if gb_s := pcie_gb_s(link["width"], link["gt_s" if is_of_nic else "max_gt_s"]):
                    loads[card, is_of_nic] += share / gb_s
        return loads

    def pcie_limit(self, shares: Shares, gpu: str | None) -> float | None:
        loads = self.pcie_loads(shares, gpu)
        return 1 / max(loads.values()) if loads else None
