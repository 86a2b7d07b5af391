"""From settings and facts to the plan, leaving out the nodes that cannot take part."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from ...module_utils.contract import schedule, user_files
from ...module_utils.contract.pairing import Pairing
from ...module_utils.contract.schedule import Plan, PlanNode
from ...module_utils.contract.workload import STORAGE_BACKENDS, sweep_points
from ...module_utils.errors import NixlopsError
from ...module_utils.facts.node import NodeFacts
from ...module_utils.probe.install import wheel_name
from ..model.records import FORMAT, Inspection, RunInfo
from ..settings.groups import Settings
from ..settings.rails import AUTO
from ..settings.tests import SUSPECTS
from . import (
    hand_overs,
    limits,
    load,
    nvlink,
    offer,
    preflight,
    rails,
    suspects,
    switches,
    together,
)
from .cases import build_cases
from .fabric import NodeFabric


def probe_wheel(facts: NodeFacts) -> str:
    return wheel_name(next((gpu["driver"] for gpu in facts["gpus"]["devices"]), None))


def choose_engine(wanted: str, nodes: Mapping[str, Inspection]) -> str:
    if wanted != "auto":
        return wanted
    # A binary that is named but missing, or there but broken, is an error, not a reason to switch.
    named = any(node["names_nixlbench"] for node in nodes.values())
    everywhere = all(node["facts"]["nixlbench"]["path"] for node in nodes.values())
    return "nixlbench" if named or everywhere else "probe"


def _offer(engine: str, facts: NodeFacts) -> offer.Offer:
    is_probe = engine == "probe"
    return offer.Probe() if is_probe else offer.Nixlbench.from_help(facts["nixlbench"]["flags"])


def engine_version(engine: str, node: Inspection) -> str:
    facts = node["facts"]
    at_hand = _offer(engine, facts)
    if isinstance(at_hand, offer.Nixlbench):
        return f"{at_hand.version} (sha256 {(facts['nixlbench']['sha256'] or '')[:12]})"
    return facts["probe"]["wheel"] or f"{probe_wheel(facts)} {node['probe_version']}"


def pairing(pairs: Pairing, inventory_size: int, nodes: Mapping[str, object]) -> Pairing:
    if inventory_size == 1:
        return [[name, name] for name in nodes]
    return pairs if isinstance(pairs, str) else [p for p in pairs if nodes.keys() >= set(p)]


def _fabric_problems(node: NodeFabric, engine: str, settings: Settings) -> Iterator[str]:
    if engine == "probe":
        yield from node.probe_problems(has_choice=not settings.is_kv)
    # TCP would reach the rate of its own interface, and pass. A pod has what its profile gives it.
    is_judged_by_ports = settings.criteria.judge_speed and not node.has_rate
    is_cut_off = node.wants_rdma and node.ports and not node.usable and node.wanted == AUTO
    if is_cut_off and is_judged_by_ports and not settings.traits.in_pods:
        yield node.lack()


def make_plan(
    settings: Settings,
    run: RunInfo,
    inspections: Mapping[str, Inspection],
    exclude: Callable[[str, str], None],
    pairs: Pairing,
    sides: hand_overs.Sides | None = None,
) -> Plan:
    nodes = dict(inspections)
    fabrics = {name: NodeFabric(node) for name, node in nodes.items()}

    def take_out(name: str, problem: str) -> None:
        exclude(name, problem)
        nodes.pop(name, None)
        if not nodes:
            raise NixlopsError("no node passed preflight")

    def screen(check: Callable[[NodeFabric], Iterable[str]]) -> None:
        for name in list(nodes):
            for problem in check(fabrics[name]):
                take_out(name, problem)

    engine = choose_engine(settings.engine.name, nodes)
    screen(lambda node: preflight.engine_problems(node.facts, engine))
    alone = len(run["inventory"]) == 1
    is_paired = any(e.options["backend"] not in STORAGE_BACKENDS for e in settings.tests.entries)
    if is_paired and not alone:
        screen(lambda node: _fabric_problems(node, engine, settings))
    offers = list(dict.fromkeys(_offer(engine, node["facts"]) for node in nodes.values()))
    gpus = {name: len(node["facts"]["gpus"]["devices"]) for name, node in nodes.items()}
    on_efa = engine == "nixlbench" and all(fabrics[name].is_efa for name in nodes)
    cases = build_cases(settings, offers, set(gpus.values()), on_efa)
    for name in () if settings.tests.overwrite_files else nodes:
        user_files.check(name, cases, nodes[name]["facts"].get("files", {}))
    sharing = Counter(node["facts"]["machine"] for node in nodes.values())
    screen(lambda n: preflight.memory_problems(n.facts, cases, alone, sharing[n.facts["machine"]]))
    pins = rails.of_nodes({name: fabrics[name] for name in nodes}, take_out) if is_paired else {}
    pairs = suspects.pairs(run["suspects"], nodes) if pairs == SUSPECTS else pairs
    if sides and isinstance(pairs, str):
        pairs = hand_overs.pairs(sides, pairs, cases[0]["effective"]["op_type"], nodes)
    plan = Plan(
        format=FORMAT,
        run_id=run["run_id"],
        engine=engine,
        nodes=[
            PlanNode(name=name, gpus=gpus[name], engine_version=engine_version(engine, node))
            for name, node in nodes.items()
        ],
        pairs=pairing(pairs, len(run["inventory"]), nodes),
        cases=cases,
    )
    for node in plan["nodes"] if pins else ():
        node["rails"] = pins[node["name"]]
    hand_overs.add_spans(plan)
    switches.place(plan, nodes)
    nvlink.add(plan, settings, nodes)
    load.add(plan, settings, nodes)
    together.add(plan, settings, nodes)
    limits.check_plan(plan)
    return plan


def check_judgeable(plan: Plan, settings: Settings) -> None:
    """A rate that nothing is held against would be a false pass."""
    blocks = (
        [block for block, _ in sweep_points(c["effective"])]
        for c in plan["cases"]
        if "target" in c["roles"]
    )
    is_expected = settings.links.expected_gb_s and settings.criteria.judge_speed
    if is_expected and not settings.is_kv and not any(map(settings.criteria.judged_block, blocks)):
        raise NixlopsError(
            f"nixlops_expected_gb_s is set, but no network test has blocks of "
            f"{settings.criteria.wanted_block}; see max_block_size and nixlops_judge_block_size"
        )


def check_not_empty(plan: Plan) -> None:
    if next(schedule.rounds(plan), None) is None:
        first = next(schedule.all_tests(plan), None)
        cause = f"every test is skipped ({first.skip})" if first else "no pair of nodes is left"
        raise NixlopsError(f"nothing to run: {cause}")


def needs_etcd(plan: Plan) -> bool:
    """Also for the tests that are taken over, since any may be retested."""
    return any(t.case["runtime"] != "none" and not t.skip for t in schedule.all_tests(plan))
