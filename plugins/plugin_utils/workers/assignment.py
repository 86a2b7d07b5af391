"""What concerns one node of the plan, so that no node's task or thread reads all of it."""

import hashlib
from typing import TypedDict, cast

from ...module_utils.contract import schedule, share
from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ..plan.planner import needs_etcd
from ..store.files import locked, read_json, write_json
from ..task.task import Task


class Assignment(TypedDict):
    plan: schedule.Plan  # the node's part
    needs_etcd: bool  # the run does
    on_one_machine: bool  # all nodes share a loopback interface


def _assign(task: Task) -> dict[str, Assignment]:
    names = [node["name"] for node in task.plan["nodes"]]
    networks = (task.run.inspection(name)["facts"]["network"] for name in names)
    first = next(networks)
    on_one_machine, with_etcd = all(other == first for other in networks), needs_etcd(task.plan)
    return {
        name: Assignment(plan=part, needs_etcd=with_etcd, on_one_machine=on_one_machine)
        for name, part in share.parts(task.plan, names).items()
    }


def of(task: Task) -> Assignment:
    """The first task of a playbook that asks makes those of all nodes."""
    if not (plan_file := task.run.plan_file).exists():
        raise NixlopsError(f"{task.run.path} has no plan")
    # A playbook may hold several runs, and plan one anew.
    stat = plan_file.stat()
    stamp = repr((plan_file, stat.st_ino, stat.st_size, stat.st_mtime_ns)).encode()
    folder = task.play.private_dir / f"assignments-{hashlib.sha256(stamp).hexdigest()[:16]}"
    whole = folder / ".whole"
    if not whole.exists():
        with locked(folder.with_suffix(".lock")):
            if not whole.exists():
                for name, assignment in _assign(task).items():
                    write_json(folder / slug(name), assignment, indent=None)
                whole.touch()
    if not (own := read_json(folder / slug(task.node))):
        raise NixlopsError("it has no part in the plan")
    return cast(Assignment, own)


def present_plan(task: Task) -> schedule.Plan:
    """Of what the node was last given: its tests, or a wave of retests."""
    plan, waves = of(task)["plan"], task.run.waves
    return {**plan, "retests": waves[-1]} if waves else plan
