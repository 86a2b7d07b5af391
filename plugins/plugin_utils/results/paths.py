"""Gather what each rank of a planned test shows of its data's way, for `route` to judge."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

from ...module_utils.contract import kv
from ...module_utils.contract.schedule import Plan, Test, ports_of
from ...module_utils.contract.workload import payload_bytes
from ...module_utils.logs.contents import Log
from ...module_utils.logs.protocols import Protocol
from ..model.records import Fabric
from ..model.results import TestResult
from . import hand_over, route
from .capacity import Ports

Record = dict[str, Any]
Choices = dict[tuple[Any, ...], set[Protocol]]  # that UCX has printed, by process and transfer


class Paths:
    def __init__(
        self,
        plan: Plan,
        ports: Mapping[str, Ports],
        fabrics: Mapping[str, Fabric],
        expect_rdma: bool | None,
    ) -> None:
        self._engine = plan["engine"]
        self._rails = {node["name"]: node.get("rails", []) for node in plan["nodes"]}
        self._ports, self._fabrics, self._expect_rdma = ports, fabrics, expect_rdma
        self.choices: dict[str, Choices] = defaultdict(dict)  # by initiator
        self._allowed: dict[tuple[Any, ...], bool] = {}

    def _protocol(self, test: Test, rank: int, log: Log) -> Protocol | None:
        """UCX prints a choice once, and the probe's process serves one test after another."""
        options = test.case["effective"]
        if options["num_initiator_dev"] > 1 and "kv" not in options:
            return None  # rank 0 speaks for one device only
        memory = (options["initiator_seg_type"], options["target_seg_type"])
        size = kv.control_bytes(options["kv"]) if "kv" in options else options["max_block_size"]
        own = log.protocols.chosen(options["op_type"], memory[0] == "VRAM", size)
        if self._engine != "probe":
            return own
        settings = (*test.case["env"].items(), options["device_list"], test.is_kept)
        process = (test.rail_of(rank), rank if test.rail is None else None)
        key = (*process, options["op_type"], memory, settings)
        earlier = self.choices[test.initiator].setdefault(key, set())
        earlier.update([own] if own else [])
        return own or (next(iter(earlier)) if len(earlier) == 1 else None)

    def _expects_rdma(self, test: Test, records: Sequence[Record]) -> bool:
        stated = {self._fabrics[node]["expect_rdma"] for node in test.nodes}
        if self._expect_rdma is not None or stated != {None}:
            return False not in stated if self._expect_rdma is None else self._expect_rdma
        near, far = (self._ports[node] for node in test.nodes)
        ends = zip(test.nodes, (records[0]["env"], records[-1]["env"]), strict=True)
        return near.network != far.network and all(starmap(self._may_use_rdma, ends))

    def _may_use_rdma(self, node: str, env: dict[str, str]) -> bool:
        if (key := (node, *env.items())) not in self._allowed:
            self._allowed[key] = self._ports[node].may_use_rdma(env)
        return self._allowed[key]

    def _own_traffic(self, test: Test, rank: int, traffic: dict[str, int]) -> dict[str, int]:
        """What other rails have moved meanwhile proves nothing of this rank."""
        has_company = test.rails_at_once > 1 or test.pattern or "spans" in test.case
        if (number := test.rail_of(rank)) is None or not has_company:
            return traffic
        rails = self._rails[test.node_of(rank)]
        if on_own := {name: traffic[name] for name in ports_of(rails[number]) if name in traffic}:
            return on_own
        others = {name for rail in rails for name in ports_of(rail)}
        return {name: count for name, count in traffic.items() if name not in others}

    def _end(self, test: Test, rank: int, record: Record) -> route.End:
        options, env = test.case["effective"], record.get("env", {})
        role, node = test.case["roles"][rank], test.node_of(rank)
        gpu = None
        if options[f"{role}_seg_type"] == "VRAM":
            place = record.get("request", {}).get("gpu", 0)
            visible = env.get("CUDA_VISIBLE_DEVICES")
            own = "".join(visible.split(",")[place : place + 1]) if visible else str(place)
            gpu = own if options[f"num_{role}_dev"] == 1 or "kv" in options else ""
        bound: list[str] = []
        if (number := test.rail_of(rank)) is not None:
            rail = self._rails[node][number]
            if options["backend"] == "UCX" and rail["nic"] in self._ports[node].rdma:
                bound = [str(rail["nic"])]
            elif options["backend"] == "LIBFABRIC" and gpu and env.get("FI_PROVIDER") == "efa":
                bound = rail.get("ports", [])
        traffic = self._own_traffic(test, rank, record.get("traffic", {}))
        return route.End(self._ports[node], traffic, gpu, bound)

    def _pinned(self, test: Test, rank: int) -> str | None:
        near, far = (self._ports[node].network for node in test.nodes)
        number = test.rail_of(rank)
        return None if number is None or near == far else self._rails[test.initiator][number]["nic"]

    def prove(
        self, test: Test, result: TestResult, records: Sequence[Record], logs: Sequence[Log]
    ) -> list[dict[str, str]]:
        """Returns the devices of each leg, by role."""
        legs = list(hand_over.ranks_of(test))
        payload = payload_bytes(test.case["effective"]) // (1 if test.rail is None else len(legs))
        expects_rdma, over_nvlink = self._expects_rdma(test, records), "within_clique" in test.case
        ways, devices = [], []
        for ranks in legs:
            ends = {role: self._end(test, rank, records[rank]) for role, rank in ranks.items()}
            first = ranks["initiator"]
            ways.append(route.find(self._protocol(test, first, logs[first]), ends, payload))
            result.devices = {role: named(test, records[rank]) for role, rank in ranks.items()}
            route.note(result, ways[-1:])
            route.check(result, expects_rdma, self._pinned(test, first), over_nvlink)
            devices.append(result.devices.copy())
        if len(legs) > 1:
            route.note(result, ways)
            result.reasons = list(dict.fromkeys(result.reasons))
            for role in result.devices:
                names = (name for used in devices for name in used[role].split(","))
                result.devices[role] = ",".join(dict.fromkeys(names))
        if result.route and test.case["options"].get("scheme", "pairwise") != "pairwise":
            # The other schemes move more bytes than they report.
            result.route = replace(result.route, capacity_gb_s=None, limit_gb_s=None)
        return devices


def named(test: Test, record: Record) -> str:
    """The devices that a rank was told to use."""
    of_ucx = record.get("env", {}).get("UCX_NET_DEVICES")
    return str(test.case["options"].get("device_list") or of_ucx or "all")
