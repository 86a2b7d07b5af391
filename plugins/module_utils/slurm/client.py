"""Slurm's commands on a login node."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections import Counter, defaultdict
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
_OF_NODES = re.compile(r"^ +Nodes=(\S+) CPU_IDs=.* GRES=(.*)", re.MULTILINE)
_WITH_FILES = re.compile(r"(?:^|,)(\w+)(?::[^:,()]+)?:(\d+)\(IDX:")  # gpu:h100:2(IDX:0,3)
_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,()]+)?(?::|\(CNT:)(\d+)(?![^,()])")

Gres = dict[str, int]  # such as gpu, to their number


class Job(TypedDict):
    id: str
    state: str
    reason: str
    time_limit: str
    time_left: str
    user_id: int
    nodes: str  # as Slurm abbreviates them, such as gpu[01-04]


class Node(TypedDict):
    state: str
    reason: str
    gpus: int  # that Slurm hands out
    partitions: list[str]


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _MISLEADING.match(name)}


def run(*command: str) -> list[str]:
    finished = commands.run(command, _ANSWER_SECONDS, environment())
    if finished.code != 0:
        raise NixlopsError(f"{command[0]} failed: {finished.summary}")
    return finished.stdout.splitlines()


def _job(*selection: str) -> Job | None:
    listing = ("squeue", "--all", "--noheader", "--states=all", "--format=%A|%T|%l|%L|%U|%N|%r")
    try:
        lines = run(*listing, "--sort=-i", *selection)
    except NixlopsError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    for line in lines[:1]:
        number, state, limit, left, user, nodes, reason = line.split("|", 6)
        return Job(
            id=number,
            state=state,
            reason=reason,
            time_limit=limit,
            time_left=left,
            user_id=int(user),
            nodes=nodes,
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


def count_gpus(listing: str) -> int:
    """In a list such as gpu:h100:8(S:0-1),nic:4."""
    return sum(map(int, _GPUS.findall(listing)))


def read_gres(listing: str) -> Gres:
    """Those that a cgroup can keep from a step. Without their types, which Slurm may refuse."""
    found: Counter[str] = Counter()
    for name, count in _WITH_FILES.findall(listing):
        found[name] += int(count)
    found["gpu"] = count_gpus(listing)
    return dict(+found)


def gres_of_job(job_id: str) -> dict[str, Gres]:
    """What a running job holds on each of its nodes."""
    shown = "\n".join(run("scontrol", "--details", "show", "job", job_id))
    alike = defaultdict(list)
    for record in re.split(r"^(?=JobId=)", shown, flags=re.MULTILINE):
        if record.startswith(f"JobId={job_id} "):  # not the rest of its array
            for nodes, listing in _OF_NODES.findall(record):
                alike[tuple(read_gres(listing).items())].append(nodes)
    return {
        name: dict(held) for held, nodes in alike.items() for name in host_names(",".join(nodes))
    }


def _nodes() -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for line in run("sinfo", "--all", "--noheader", "--Node", "--format=%N|%R|%T|%G|%E"):
        name, partition, state, resources, reason = line.split("|", 4)
        new = Node(state=state, reason=reason, gpus=count_gpus(resources), partitions=[])
        nodes.setdefault(name, new)["partitions"].append(partition)
    return nodes


def _srun_ports() -> int | None:
    config = "\n".join(run("scontrol", "show", "config"))
    found = re.search(r"^SrunPortRange\s*= ([1-9]\d*)-(\d+)", config, re.MULTILINE)
    return int(found[2]) - int(found[1]) + 1 if found else None


def _topology() -> list[str]:
    """A cluster may have none, and releases differ in how they say so."""
    whole_lines = {**environment(), "SLURM_TOPO_LEN": str(1 << 20)}
    finished = commands.run(("scontrol", "show", "topology"), _ANSWER_SECONDS, whole_lines)
    return finished.stdout.splitlines() if finished.code == 0 else []


def cluster() -> dict[str, Any]:
    limits = dict(line.split("|") for line in run("sinfo", "--all", "--noheader", "--format=%P|%l"))
    options = "\n".join(run("srun", "--help"))
    return {
        "nodes": _nodes(),
        "time_limits": {name.rstrip("*"): limit for name, limit in limits.items()},
        "default_partition": next((name[:-1] for name in limits if name.endswith("*")), None),
        "srun_ports": _srun_ports(),
        "topology": _topology(),
        "has_pyxis": "--container-image" in options,
        "has_container_env": "--container-env" in options,
    }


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
        **cluster(),
        "listed": host_names(node_list or ""),
        "job": job,
    }
