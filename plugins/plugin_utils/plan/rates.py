"""The rates that the nodes' ports, PCIe links and variables promise the tests of a plan."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import harmonic_mean
from typing import NamedTuple

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Case, Plan, PlanNode, Rail, ports_of
from ...module_utils.contract.workload import sweep_points
from ..model import nvlink
from ..model.records import Inspection
from ..results.capacity import Ports

GIVEN, PORTS = "nixlops_expected_gb_s", "the ports' rates"
_TCP_GB_S = 3  # assumed: one core's most, whatever the port
_NO_RAIL = Rail(gpu=None, nic=None, cpus=None)


class Rate(NamedTuple):
    gb_s: float  # of one link
    source: str


def open_ports(ports: Ports, env: Mapping[str, str]) -> list[str]:
    """Among which UCX picks for a test that is pinned to none."""
    names = [*(ports.rdma if ports.may_use_rdma(env) else ports.interfaces)]
    return [name for name in env.get("UCX_NET_DEVICES", "").split(",") if name in names] or names


def _of_rail(ports: Ports, rail: Rail, env: Mapping[str, str], on_gpu: bool) -> float | None:
    """Of a test that is pinned to no port, the best one counts."""
    own, found = ports_of(rail), []
    for way in [own] if own else ([name] for name in open_ports(ports, env)):
        shares = dict.fromkeys(way, 1 / len(way))
        if wire := ports.wire_limit(shares):
            pcie = ports.pcie_limit(shares, rail["gpu"] or "" if on_gpu else None)
            found.append(min(wire, pcie or wire, wire if way[0] in ports.rdma else _TCP_GB_S))
    return max(found, default=None)


def _of_node(
    node: PlanNode, inspection: Inspection, cases: Iterable[Case]
) -> Iterable[tuple[str, int | None, Rate]]:
    """By case and rail, as far as they are known."""
    ports, given = Ports.of(inspection["facts"]), inspection["fabric"]["expected_gb_s"]
    rails: dict[int | None, Rail] = dict(enumerate(node.get("rails", ())))
    known: dict[object, float | None] = {}  # many cases are alike in this
    for case in cases:
        env, on_gpu = inspection["environment"]["env"] | case["env"], any(case["gpus"].values())
        for number, rail in (rails or {None: _NO_RAIL}).items():
            if given:
                yield case["name"], number, Rate(given, GIVEN)
            elif not rail.get("missing"):
                if (key := (number, on_gpu, *case["env"].items())) not in known:
                    known[key] = _of_rail(ports, rail, env, on_gpu)
                if gb_s := known[key]:
                    yield case["name"], number, Rate(gb_s, PORTS)


def is_one_machine(plan: Plan, inspections: Mapping[str, Inspection]) -> bool:
    return len({inspections[node["name"]]["facts"]["network"] for node in plan["nodes"]}) == 1


def _in_pairs(plan: Plan) -> Sequence[PlanNode]:
    if isinstance(plan["pairs"], str):
        return plan["nodes"]
    named = {name for pair in plan["pairs"] for name in pair}
    return [node for node in plan["nodes"] if node["name"] in named]


def of_plan(plan: Plan, inspections: Mapping[str, Inspection]) -> dict[str, Rate]:
    """By case. A round is as slow as its slowest link."""
    everything = [*plan["cases"], *([plan["load"]["case"]] if "load" in plan else [])]
    paired = {case["name"]: case for case in everything if "target" in case["roles"]}
    found = {
        name: Rate(
            nvlink.expected_gb_s(name, *sweep_points(case["effective"])[-1]), "NVLink's rate"
        )
        for name, case in paired.items()
        if nvlink.is_over_nvlink(name)
    }
    on_nics = [case for name, case in paired.items() if name not in found]
    uses_ports = not is_one_machine(plan, inspections)
    slowest: dict[str, dict[int | None, Rate]] = defaultdict(dict)
    for node in _in_pairs(plan):
        for name, rail, rate in _of_node(node, inspections[node["name"]], on_nics):
            if uses_ports or rate.source == GIVEN:
                slowest[name][rail] = min(rate, slowest[name].get(rail, rate))
    for name, by_rail in slowest.items():
        groups = schedule.rail_groups(plan, paired[name])
        known = ([by_rail[rail] for rail in group if rail in by_rail] for group in groups)
        if turns := [min(rates) for rates in known if rates]:
            found[name] = Rate(harmonic_mean([rate.gb_s for rate in turns]), min(turns).source)
    return found


def links(case: Case, rails: Sequence[Rail]) -> int:
    """How many of them one test uses at once. `rails` are those of a node."""
    if "target" not in case["roles"]:
        return 1
    options = case["effective"]
    ranks: int = min(options["num_initiator_dev"], options["num_target_dev"])
    if case.get("within_clique"):
        return ranks
    if "spans" in case:
        own = (rails[number] for number in case["spans"][0][:ranks] if number < len(rails))
        return len({tuple(ports_of(rail)) for rail in own}) or 1
    return min(ranks, len(set(options["device_list"].split(","))))
