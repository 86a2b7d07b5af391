"""The load patterns of a run, and the one case that all their flows have."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.contract.patterns import (
    DEFAULT_PATTERN,
    MAX_FLOW_BATCH,
    MAX_FLOW_BLOCK,
    PATTERNS,
)
from ...module_utils.contract.schedule import Case, Load, Plan, PlanNode, ports_of
from ...module_utils.contract.workload import MEMORY_SHARE, iterations, sweep_points
from ...module_utils.errors import NixlopsError
from ..model.records import Inspection
from ..results.capacity import Ports
from ..settings import rules
from ..settings.flags import DEFAULTS
from ..settings.groups import Settings
from ..settings.tests import SUSPECTS
from .rates import open_ports

_WARM_UP_SECONDS, _TIMED_SECONDS = 0.25, 0.5
_LEAST_TIMED = 4
# A flow may take so many times as long as at its line rate, and so many seconds more.
_SLOWDOWN, _SPARE_SECONDS = 20, 30
# A flow has two processes, with one buffer and one transfer in flight each.
_SHAPE_FLAGS = (
    *("scheme", "mode", "num_initiator_dev", "num_target_dev", "num_threads", "pipeline_depth"),
    *("total_buffer_size", "kv"),
)
_NO_NETWORK_TEST = "the suite has no test between nodes"
_IDLES = (
    "under load nixlbench needs its ASIO runtime (v1.1.0 on), as that of etcd idles for seconds"
)


def _refusal(patterns: Sequence[str], cause: str) -> NixlopsError:
    return NixlopsError(f"nixlops_load names {' and '.join(patterns)}, but {cause}")


def _check_count(patterns: Sequence[str], nodes: int, which: str) -> None:
    for pattern in patterns:
        if nodes < (least := PATTERNS[pattern].least_nodes):
            raise _refusal([pattern], f"that needs {least} nodes, and {which} {nodes}")


def check_request(settings: Settings, nodes: int) -> None:
    """What can be told before a node is touched. There are no nodes if a cluster is to choose."""
    if patterns := settings.load.patterns:
        if not settings.tests_links:
            raise _refusal(patterns, _NO_NETWORK_TEST)
        if settings.engine.name == "nixlbench" and settings.engine.runtime == "etcd":
            raise _refusal(patterns, _IDLES)
        if nodes:
            _check_count(patterns, nodes, "the run has")


def _judged_block(case: Case, settings: Settings) -> int | None:
    return settings.criteria.judged_block([block for block, _ in sweep_points(case["effective"])])


def _able(plan: Plan, case: Case) -> list[PlanNode]:
    return [node for node in plan["nodes"] if node["gpus"] >= any(case["gpus"].values())]


def _model(plan: Plan, settings: Settings) -> Case | None:
    """The first case whose speed is judged, if possible for all nodes, and then in VRAM."""

    def merit(case: Case) -> tuple[bool, int, int]:
        on_gpus = sum(case["effective"][f"{role}_seg_type"] == "VRAM" for role in case["gpus"])
        return bool(_judged_block(case, settings)), len(_able(plan, case)), on_gpus

    cases = (c for c in plan["cases"] if "target" in c["roles"] and not c.get("within_clique"))
    return max((c for c in cases if not c["skip"] and _able(plan, c)), key=merit, default=None)


def _line_rate(node: PlanNode, inspection: Inspection, case: Case) -> float | None:
    """Of one flow. Without rails, the best port that UCX may use stands for those that it picks."""
    if given := inspection["fabric"]["expected_gb_s"]:
        return given
    ports, env = Ports.of(inspection["facts"]), inspection["environment"]["env"] | case["env"]
    ways = [ports_of(rail) for rail in node.get("rails", ())]
    if not any(ways):
        ways = [[name] for name in open_ports(ports, env)]
    return max(filter(None, map(ports.capacity, ways)), default=None)


def _counts(model: Case, judged: int, block: int, rates: Sequence[float]) -> tuple[int, int]:
    """Of the warm-up and the timed transfers. Without a rate, a flow moves what a test does."""
    if rates:
        amounts = [seconds * max(rates) * 1e9 for seconds in (_WARM_UP_SECONDS, _TIMED_SECONDS)]
    else:
        flags = ("warmup_iter", "num_iter")
        amounts = [judged * iterations(model["effective"], flag, judged) for flag in flags]
    warm_up, timed = (round(amount / block) for amount in amounts)
    return max(1, warm_up), max(_LEAST_TIMED, timed)


def _case(model: Case, settings: Settings, rates: Sequence[float], engine: str) -> Case:
    is_probe, before = engine == "probe", model["effective"]
    judged = _judged_block(model, settings) or sweep_points(before)[-1][0]
    block = min(judged, MAX_FLOW_BLOCK)
    warm_up, timed = _counts(model, judged, block, rates)
    has_devices = before["num_initiator_dev"] > 1 or before["num_target_dev"] > 1
    dropped = {*_SHAPE_FLAGS, *["device_list"] * has_devices}
    options: dict[str, Any] = {n: v for n, v in model["options"].items() if n not in dropped}
    options |= {"op_type": "WRITE", "start_block_size": block, "max_block_size": block}
    options |= {"start_batch_size": 1, "max_batch_size": 1 if is_probe else MAX_FLOW_BATCH}
    options |= {"warmup_iter": warm_up, "num_iter": timed, "large_blk_iter_ftr": 1}
    options["check_consistency"] = is_probe and before["check_consistency"]
    options["total_buffer_size"] = rules.fitting_buffer(DEFAULTS | options)
    timeout = model["timeout"]
    if rates:
        on_wire = (warm_up + timed) * block / min(rates) / 1e9
        timeout = math.ceil(
            _SPARE_SECONDS + _SLOWDOWN * settings.criteria.oversubscription * on_wire
        )
    memory = (before[f"{role}_seg_type"] for role in model["gpus"])
    return Case(
        name="-".join(["load", before["backend"], "write", *memory]).lower(),
        options=options,
        effective={name: options.get(name, DEFAULTS[name]) for name in before if name != "kv"},
        env=model["env"],
        roles=["initiator", "target"],
        runtime="direct" if is_probe else "asio",
        rerun_runtime=None,
        timeout=settings.tests.test_timeout or min(timeout, 10**6),
        gpus={role: min(1, count) for role, count in model["gpus"].items()},
        only_if=None,
        skip=None,
    )


def _obstacles(
    load: Load, settings: Settings, inspections: Mapping[str, Inspection]
) -> Iterator[str]:
    """Why it cannot run."""
    options = load["case"]["effective"]
    facts = {name: inspections[name]["facts"] for name in load["nodes"]}
    has_asio = all("asio_port" in own["nixlbench"]["flags"] for own in facts.values())
    if load["case"]["runtime"] == "asio" and (settings.engine.runtime == "etcd" or not has_asio):
        yield _IDLES
    if "DRAM" in (options["initiator_seg_type"], options["target_seg_type"]):
        flows = max(PATTERNS[pattern].most_flows for pattern in load["patterns"])
        sharing = Counter(own["machine"] for own in facts.values())
        for name, own in facts.items():
            free = own["memory_bytes"] / sharing[own["machine"]]
            if flows * options["total_buffer_size"] > MEMORY_SHARE * free:
                yield f"{name} has too little memory for {flows} flows"


def _doubts(
    model: Case, settings: Settings, inspections: Sequence[Inspection], has_rate: bool
) -> Iterator[str]:
    """Why it would say nothing, unless it is asked for."""
    pairs = settings.tests.pairs
    if not settings.criteria.judge_speed:
        yield "nixlops_judge_speed is false"
    if pairs == SUSPECTS or not isinstance(pairs, str):
        yield "nixlops_pairs chooses only some links"
    if len(inspections) < (least := PATTERNS[DEFAULT_PATTERN].least_nodes):
        yield f"fewer than {least} nodes have the GPUs for it"
    if not _judged_block(model, settings):
        yield f"no test between nodes has blocks of {settings.criteria.wanted_block}"
    if len({own["facts"]["network"] for own in inspections}) == 1:
        yield "the nodes are all one machine"
    if not has_rate:
        yield "no line rate is known; set nixlops_expected_gb_s"


def _load(plan: Plan, settings: Settings, inspections: Mapping[str, Inspection]) -> Load | str:
    """Or why there is none."""
    named = settings.load.patterns
    if not (model := _model(plan, settings)):
        return _NO_NETWORK_TEST
    able = {node["name"]: node for node in _able(plan, model)}
    _check_count(named or (), len(able), "preflight has left")
    known = (_line_rate(node, inspections[name], model) for name, node in able.items())
    rates = list(filter(None, known))
    load = Load(
        case=_case(model, settings, rates, plan["engine"]),
        patterns=named or [DEFAULT_PATTERN],
        nodes=[name for name in plan.get("seats", able) if name in able],
    )
    doubts = () if named else _doubts(model, settings, [inspections[n] for n in able], bool(rates))
    return next(iter((*doubts, *_obstacles(load, settings, inspections))), load)


def add(plan: Plan, settings: Settings, inspections: Mapping[str, Inspection]) -> None:
    named = settings.load.patterns
    is_due = named is None and len(plan["nodes"]) >= PATTERNS[DEFAULT_PATTERN].least_nodes
    if not (named or is_due):
        return
    load = _load(plan, settings, inspections)
    if not isinstance(load, str):
        plan["load"] = load
    elif named:
        raise _refusal(named, load)
    else:
        plan["no_load"] = load
