"""Slurm's commands on a login node."""

from __future__ import annotations

import os
import re
import shutil
import sys
from typing import Any, TypedDict

from .. import commands
from ..errors import NixlopsError

_COMMANDS = ("salloc", "scancel", "scontrol", "sinfo", "squeue", "srun")
# These would describe another job, filter a listing, or give a compute node this node's address.
_MISLEADING = re.compile(
    r"SLURM_(?!CONF|JWT)|SRUN_|SQUEUE_|SINFO_|SCANCEL_|SSH_CONNECTION$|CUDA_VISIBLE_DEVICES$"
)
_ANSWER_SECONDS = 45
_OLDEST = (20, 11)  # the first with srun --overlap


class Job(TypedDict):
    id: str
    state: str
    reason: str
    time_limit: str
    user_id: int
    nodes: str  # as Slurm abbreviates them, such as gpu[01-04]


class Node(TypedDict):
    state: str
    reason: str
    has_gpus: bool  # that Slurm hands out
    partitions: list[str]


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _MISLEADING.match(name)}


def run(*command: str) -> list[str]:
    finished = commands.run(command, _ANSWER_SECONDS, environment())
    if finished.code != 0:
        raise NixlopsError(f"{command[0]} failed: {finished.summary}")
    return finished.stdout.splitlines()


def _job(*selection: str) -> Job | None:
    listing = ("squeue", "--all", "--noheader", "--states=all", "--format=%A|%T|%l|%U|%N|%r")
    try:
        lines = run(*listing, "--sort=-i", *selection)
    except NixlopsError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    for line in lines[:1]:
        number, state, limit, user, nodes, reason = line.split("|", 5)
        return Job(
            id=number, state=state, reason=reason, time_limit=limit, user_id=int(user), nodes=nodes
        )
    return None


def job_by_id(number: str) -> Job | None:
    return _job(f"--jobs={number}")


def job_by_name(name: str) -> Job | None:
    return _job(f"--name={name}", f"--user={os.getuid()}")


def cancel(name: str) -> None:
    """By its name, which holds the run's token, so that no other job can be meant."""
    run("scancel", f"--name={name}", f"--user={os.getuid()}")


def host_names(abbreviated: str) -> list[str]:
    names = run("scontrol", "show", "hostnames", abbreviated) if abbreviated else []
    if abbreviated and not names:
        raise NixlopsError(f"{abbreviated!r} is not a list of nodes, such as gpu[01-04]")
    return list(dict.fromkeys(names))


def _nodes() -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for line in run("sinfo", "--all", "--noheader", "--Node", "--format=%N|%R|%T|%G|%E"):
        name, partition, state, resources, reason = line.split("|", 4)
        new = Node(state=state, reason=reason, has_gpus="gpu" in resources, partitions=[])
        nodes.setdefault(name, new)["partitions"].append(partition)
    return nodes


def survey(job_id: str | None, node_list: str | None) -> dict[str, Any]:
    """Changes nothing."""
    if missing := [command for command in _COMMANDS if not shutil.which(command)]:
        raise NixlopsError(f"{', '.join(missing)} not on PATH; see nixlops_slurm_login")
    version = " ".join(run("sinfo", "--version"))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        raise NixlopsError("{} is older than {}.{}".format(version, *_OLDEST))
    job = job_by_id(job_id) if job_id else None
    return {
        "version": version,
        "python": sys.executable,
        "user_id": os.getuid(),
        "has_pyxis": any("--container-image" in line for line in run("srun", "--help")),
        "nodes": _nodes(),
        "listed": host_names(node_list or ""),
        "job": job,
    }
