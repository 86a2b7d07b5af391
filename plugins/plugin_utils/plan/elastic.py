"""The plan of an elastic run: each node goes through every case by itself."""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from ...module_utils.contract.schedule import Case, Plan, PlanNode
from ...module_utils.contract.workload import MEMORY_SHARE
from ...module_utils.elastic.member import BLOCK_BYTES
from ...module_utils.elastic.phases import Phases, rank_count, survivors, terms
from ...module_utils.errors import NixlopsError
from ..model.node import Node
from ..model.records import FORMAT, ElasticRequest, Inspection, RunInfo
from . import planner, preflight

_AGENT_BYTES = 200 << 20
_DRILLS: dict[str, Literal["gpus", "no_gpus"]] = {"VRAM": "gpus", "DRAM": "no_gpus"}


def _why_no_drill(phases: Phases) -> str | None:
    has_pair = any(len(survivors(phase)) > 1 for phase in phases)
    return None if has_pair else "no phase has two ranks, so no data would move"


def _cases(request: ElasticRequest, nodes: Mapping[str, Inspection]) -> Iterator[Case]:
    with_ports = [
        name
        for name, node in nodes.items()
        if Node(name, node["facts"]["gpus"], node["facts"]["stack"], node["expected"]).has_rdma
    ]
    present = {"VRAM" if node["facts"]["gpus"]["devices"] else "DRAM" for node in nodes.values()}
    for kind in request["kinds"]:
        is_drill = kind == "drill"
        for plan, phases in request["plans"].items():
            for memory in sorted(present) if is_drill else ["VRAM"]:
                options: dict[str, object] = {
                    "kind": kind,
                    "plan": plan,
                    "phases": phases,
                    "memory": memory,
                }
                if not is_drill:
                    options |= {name: request[name] for name in ("processes", "script", "options")}
                    options["nodes_with_ports"] = with_ports
                yield Case(
                    name="-".join(["elastic", kind, *([memory.lower()] if is_drill else []), plan]),
                    options=options,
                    effective={"backend": "UCX"},
                    env={"UCX_TLS": "^rc_gda"} if kind == "nvlink" else {},
                    roles=["initiator"],
                    runtime="none",
                    rerun_runtime=None,
                    timeout=request["timeout"],
                    gpus={"initiator": 0},  # the test itself says what it lacks
                    only_if=_DRILLS[memory] if is_drill else None,
                    skip=_why_no_drill(phases) if is_drill else None,
                )


def _drill_problems(request: ElasticRequest, node: Inspection) -> Iterator[str]:
    yield from preflight.engine_problems(node["facts"], "probe")
    free = node["facts"]["memory_bytes"]
    for name, phases in request["plans"].items():
        needed = len(terms(phases)) * (_AGENT_BYTES + rank_count(phases) * BLOCK_BYTES)
        if needed > MEMORY_SHARE * free:
            yield (
                f"not enough memory: the drill of {name} needs {needed / 1e9:.1f} GB, "
                f"and {free / 1e9:.1f} GB is available"
            )


def make_plan(
    run: RunInfo, inspections: Mapping[str, Inspection], exclude: Callable[[str, str], None]
) -> Plan:
    request, nodes = run["elastic"], dict(inspections)
    for name, node in inspections.items() if "drill" in request["kinds"] else ():
        for problem in _drill_problems(request, node):
            exclude(name, problem)
            nodes.pop(name, None)
    if not nodes:
        raise NixlopsError("no node passed preflight")
    return Plan(
        format=FORMAT,
        run_id=run["run_id"],
        engine="probe",
        nodes=[
            PlanNode(
                name=name,
                gpus=len(node["facts"]["gpus"]["devices"]),
                engine_version=planner.engine_version("probe", node),
            )
            for name, node in nodes.items()
        ],
        pairs=[],
        cases=list(_cases(request, nodes)),
        elastic=True,
    )
