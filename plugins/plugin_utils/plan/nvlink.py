"""The tests over NVLink between nodes: a twin of each case that can take that way."""

from collections.abc import Mapping
from typing import Any

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Case, Plan
from ...module_utils.contract.workload import LARGE_BLOCK
from ...module_utils.errors import NixlopsError
from ..model import nvlink
from ..model.records import Inspection
from ..model.text import listed
from ..settings.flags import DEFAULTS
from ..settings.groups import Settings
from ..settings.profiles import PROFILES
from ..settings.tests import SUSPECTS

_GRANULE = 2 << 20  # nixlbench grants access to its buffer unrounded, which CUDA then refuses
_LONGER = 8  # or the default test would be timed over 3 ms
_MATES = 2


def _has_twin(options: Mapping[str, Any], settings: Settings) -> bool:
    """UCX's log shows the path of one device only."""
    whole = DEFAULTS | dict(options)
    is_chosen_by_efa = whole["backend"] == PROFILES["efa"].backend and not any(
        entry.names_backend for entry in settings.tests.entries
    )
    return (whole["backend"] == "UCX" or is_chosen_by_efa) and all(
        whole[f"{role}_seg_type"] == "VRAM" and (whole[f"num_{role}_dev"] == 1 or "kv" in whole)
        for role in ("initiator", "target")
    )


def _chooses_own_path(settings: Settings) -> bool:
    return any(entry.options.get("enable_vmm") for entry in settings.tests.entries)


def obstacle(settings: Settings) -> str | None:
    """Why these settings give no test over NVLink, on any nodes."""
    if settings.preflight.gpus == 0:
        return "nixlops_gpus is none"
    if _chooses_own_path(settings):
        return "a test chooses its own path with enable_vmm; leave that option out"
    if not any(_has_twin(entry.options, settings) for entry in settings.tests.entries):
        return "no test uses UCX from VRAM to VRAM, with one GPU a side"
    return None


def _with_cuda_ipc(transports: str) -> str:
    names = transports.removeprefix("^").split(",")
    if transports.startswith("^"):
        denied = [name for name in names if name.lstrip("\\") not in ("cuda", "cuda_ipc")]
        return f"^{','.join(denied)}" if denied else "all"
    return transports if {"all", "cuda", "cuda_ipc"} & {*names} else f"{transports},cuda_ipc"


def _environment(case: Case, members: list[Inspection]) -> dict[str, str]:
    """A case's variables are those of all nodes, whose own may differ."""
    env = case["env"] | {nvlink.MNNVL: "y"}
    given = {(node["environment"]["env"] | env).get("UCX_TLS", "all") for node in members}
    allowed = set(map(_with_cuda_ipc, given))
    if allowed != given:
        env["UCX_TLS"] = allowed.pop() if len(allowed) == 1 else "all"
    return env


def _twin(number: int, case: Case, members: list[Inspection], has_rails: bool) -> Case:
    effective = case["effective"]
    step = _GRANULE * effective["num_threads"]
    changes = {
        "backend": "UCX",
        "enable_vmm": True,
        "total_buffer_size": -(-effective["total_buffer_size"] // step) * step,
    }
    # Without rails a fall-back may go over TCP, and would then end as a mere time-out.
    if has_rails and effective["start_block_size"] > LARGE_BLOCK and "kv" not in effective:
        changes["num_iter"] = _LONGER * effective["num_iter"]
    models = (gpu["name"] for node in members for gpu in node["facts"]["gpus"]["devices"])
    slowest = min(map(nvlink.generation, models))
    twin = case.copy()
    what = case["name"].partition("-")[2].replace("libfabric", "ucx")
    twin["name"] = f"{number:02d}-{what}-{slowest}"
    twin["options"], twin["effective"] = case["options"] | changes, effective | changes
    twin["env"], twin["within_clique"] = _environment(case, members), True
    return twin


def _with_mates(pairs: list[list[str]], cliques: Mapping[str, str]) -> list[list[str]]:
    """A suspect's healthy peers may all be in other cliques, and could not clear its NVLink."""
    found = dict.fromkeys(map(tuple, pairs))
    for node in dict.fromkeys(name for pair in pairs for name in pair if name in cliques):
        mates = [name for name in cliques if name != node and cliques[name] == cliques[node]]
        mates.sort(key=lambda mate: (node, mate) not in found)
        found |= {way: None for mate in mates[:_MATES] for way in ((node, mate), (mate, node))}
    return [list(pair) for pair in found]


def _without_imex(members: Mapping[str, Inspection]) -> str | None:
    """Where only some nodes lack it, that is a fault, and their tests are to fail."""
    lacks = [
        node["expected"]["levels"].get("imex") != "waived"
        and nvlink.imex_lack(node["facts"]["stack"])
        for node in members.values()
    ]
    if not all(lacks):
        return None
    return f"NVLink between nodes cannot be used on {listed(members, 3)}: {lacks[0]}"


def _add_twins(plan: Plan, settings: Settings, members: Mapping[str, Inspection]) -> str | None:
    """Returns why none of them will run."""
    cases, has_rails = plan["cases"], any("rails" in node for node in plan["nodes"])
    originals = [case for case in cases if _has_twin(case["options"], settings)]
    twins = [
        _twin(number, case, list(members.values()), has_rails)
        for number, case in enumerate(originals, start=len(cases) + 1)
    ]
    if next(schedule.rounds({**plan, "cases": twins}), None) is None:
        return "no pair of nixlops_pairs can be tested within a clique"
    cases += twins
    if lack := _without_imex(members):
        for twin in twins:
            twin["skip"] = lack
        return f"{lack}; {nvlink.IMEX_FIX}"
    return None


def _add(plan: Plan, settings: Settings, inspections: Mapping[str, Inspection]) -> str | None:
    """Returns why NVLink will not be tested."""
    facts = {name: node["facts"] for name, node in inspections.items()}
    cliques = nvlink.shared(
        {name: own["stack"].get("clique") for name, own in facts.items() if own["gpus"]["devices"]}
    )
    if not cliques or _chooses_own_path(settings):
        return obstacle(settings) or (
            f"no two of {listed(inspections, 3)} share an NVLink clique, as the nodes of one "
            "GB200 rack do; see ClusterUUID and CliqueId in nvidia-smi -q"
        )
    for node in plan["nodes"]:
        if node["name"] in cliques:
            node["clique"] = cliques[node["name"]]
    for case in plan["cases"]:
        if case["effective"]["backend"] == "UCX":
            case["env"] = {nvlink.MNNVL: "n", **case["env"]}
    if cause := obstacle(settings):
        return cause
    if settings.tests.pairs == SUSPECTS and isinstance(plan["pairs"], list):
        plan["pairs"] = _with_mates(plan["pairs"], cliques)
    return _add_twins(plan, settings, {name: inspections[name] for name in cliques})


def add(plan: Plan, settings: Settings, inspections: Mapping[str, Inspection]) -> None:
    """The other cases then keep to the NICs, also within a clique."""
    if settings.nvlink is not False:
        cause = _add(plan, settings, inspections)
        if cause and settings.nvlink:
            raise NixlopsError(f"nixlops_nvlink is true, but {cause}")
