"""Which nodes and GPUs a run may use. Most of it is known before anything is allocated."""

from collections.abc import Collection, Mapping
from typing import Any

from ....module_utils.errors import NixlopsError, about
from ....module_utils.slurm.client import Node
from ...model.records import SlurmState
from ...model.text import listed, suggestion
from ...settings.slurm import Slurm
from ...store.files import write_json
from ...task import selection
from ...task.task import Task
from ..settling import settle
from . import forecast, spread, time_limit, topology
from .forecast import Forecast

# A job that asks for such a node would wait until someone repairs it.
_OUT_OF_SERVICE = ("down", "drain", "fail", "inval", "unknown", "future", "perfctrs")
_USABLE_JOB = ("PENDING", "CONFIGURING", "RUNNING")


def why_out_of_service(node: Node) -> str | None:
    state, reason = node["state"], node["reason"]
    if not (state.startswith(_OUT_OF_SERVICE) or "*" in state):
        return None
    told = state.rstrip("*") + (", not responding" if "*" in state else "")
    return f"Slurm lists it as {told}" + ("" if reason == "none" else f" ({reason})")


def _check_job(options: Slurm, found: Mapping[str, Any]) -> None:
    job, name = found["job"], f"job {options.job_id} (nixlops_slurm_job_id)"
    if job is None:
        raise NixlopsError(f"Slurm knows no {name}")
    if job["user_id"] != found["user_id"]:
        raise NixlopsError(f"{name} belongs to another user")
    if job["state"] not in _USABLE_JOB:
        raise NixlopsError(f"{name} is {job['state']}, not running")


def _partition(options: Slurm, nodes: Mapping[str, Node]) -> list[str]:
    """Its nodes. Slurm takes several partitions too, and uses the first that has room."""
    known = sorted({name for node in nodes.values() for name in node["partitions"]})
    wanted = set(options.partition.split(",") if options.partition else known)
    for name in sorted(wanted.difference(known)):
        raise NixlopsError(
            f"Slurm has no partition {name!r} (nixlops_slurm_partition)"
            f"{suggestion(name, known)}; it has {listed(known)}"
        )
    return [name for name, node in nodes.items() if wanted.intersection(node["partitions"])]


def choose_nodes(options: Slurm, named: list[str], found: Mapping[str, Any]) -> list[str]:
    """Empty if Slurm is to choose them, or has."""
    if unknown := [name for name in named if name not in found["nodes"]]:
        hint = suggestion(unknown[0], found["nodes"])
        raise NixlopsError(f"Slurm knows no node {listed(unknown)}{hint}")
    if options.job_id:
        _check_job(options, found)
        return named
    members = _partition(options, found["nodes"])
    where = f"partition {options.partition}" if options.partition else "the cluster"
    if outside := [name for name in named if name not in members]:
        raise NixlopsError(f"{where} does not hold {listed(outside)}")
    usable = sum(not why_out_of_service(found["nodes"][name]) for name in members)
    if options.node_count and options.node_count > usable:
        raise NixlopsError(
            f"nixlops_slurm_nodes asks for {options.node_count}, "
            f"and {where} has {usable} node(s) in service"
        )
    return named or ([] if options.node_count else members)


def check_request(options: Slurm, inventory: list[str], gpus: int | None) -> None:
    """Before a run is opened."""
    if options.gpus and gpus not in (None, 0, options.gpus):
        raise NixlopsError(
            f"nixlops_gpus expects {gpus} GPU(s) a node, "
            f"and nixlops_slurm_gpus asks for {options.gpus}"
        )
    if inventory and options.nodes:
        raise NixlopsError(
            "both the inventory's group and nixlops_slurm_nodes give the nodes; keep one. "
            "The login node goes into nixlops_slurm_login"
        )
    if not (inventory or options.nodes or options.partition or options.job_id):
        raise NixlopsError(
            "no nodes to test: set nixlops_slurm_nodes, nixlops_slurm_partition or "
            "nixlops_slurm_job_id, or put the compute nodes into the group nixl_nodes"
        )


def gpus_each(task: Task, cluster: Mapping[str, Any]) -> list[int]:
    """As Slurm lists them, for every node that the run may get."""
    nodes, options = cluster["nodes"], task.settings.slurm
    names = task.run.healthy_nodes() or (nodes if options.job_id else _partition(options, nodes))
    return [nodes[name]["gpus"] for name in names if not why_out_of_service(nodes[name])] or [0]


def _node_count(task: Task) -> int:
    return len(task.run.healthy_nodes()) or task.settings.slurm.node_count or 0


def _forecast(task: Task, cluster: Mapping[str, Any]) -> Forecast:
    if task.only_checks:
        return Forecast(0, 0)
    gpus = task.settings.slurm.gpus or max(gpus_each(task, cluster))
    pairs = selection.pairs(task, [] if task.settings.is_elastic else task.run.info["inventory"])
    return forecast.unplanned(task.settings, task.run.info, pairs, _node_count(task), gpus)


def minutes(task: Task, cluster: Mapping[str, Any]) -> list[int]:
    """What a new job asks for, in turn. Raises if it cannot get enough."""
    return time_limit.offers(task.settings.slurm, cluster, _forecast(task, cluster))


def adopt_nodes(task: Task, nodes: list[str], out_of_service: Collection[str] = ()) -> None:
    """The nodes of a run whose inventory names none."""
    chosen = task.run.info.get("suspects")
    task.run.update_info(**settle(task, nodes, nodes, chosen, out_of_service))


def inspect(task: Task) -> None:
    options, run = task.settings.slurm, task.run
    job_id = str(options.job_id) if options.job_id else None
    with about(f"the login node {options.login}"):
        found = task.module("slurm_info", job_id=job_id, node_list=options.node_list)["slurm"]
    if options.image and not found["has_pyxis"]:
        raise NixlopsError("nixlops_image is set, but this Slurm has no Pyxis to run it with")
    nodes = choose_nodes(options, run.info["nodes"] or found["listed"], found)
    if nodes and not run.info["nodes"]:
        adopt_nodes(task, nodes, {n for n in nodes if why_out_of_service(found["nodes"][n])})
    for name in (
        () if job_id else run.info["nodes"]
    ):  # a node may be draining around the user's own job
        if cause := why_out_of_service(found["nodes"][name]):
            run.add_problem(name, cause)
    topology.positions(task, found["topology"])  # a mistake in it must not wait in the queue
    spread.group_size(_node_count(task), found["srun_ports"])
    if not job_id:
        minutes(task, found)
    elif _node_count(task):
        time_limit.check_job(found["job"], False, _forecast(task, found))
    state = SlurmState(
        version=found["version"],
        python=found["python"],
        job_id=job_id,
        own_job=not job_id,
        granted=False,
        relay=None,
    )
    write_json(run.slurm_file, state)
