"""Which of a node's GPUs its step holds. What Slurm keeps from a step is no fault of the node."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ....module_utils.errors import NixlopsError
from ....module_utils.facts.node import NodeFacts
from ...model.checks import Check
from ...model.node import Node
from ...task.task import Task
from ...workers import inspection
from .commands import names_gpus

PART, NONE = "part", "none"  # a node's share, unless that is all of its GPUs
_NO_GPU = ("", "NoDevFiles")


def _named(given: list[str], uuids: list[str]) -> list[int]:
    """The numbers of the GPUs that CUDA_VISIBLE_DEVICES names."""
    return [number for number, uuid in enumerate(uuids) if {str(number), uuid}.intersection(given)]


def _narrow(facts: NodeFacts, numbers: list[int]) -> None:
    """To what nvidia-smi would show if a cgroup hid the other GPUs."""
    gpus, stack = facts["gpus"], facts["stack"]
    gpus["devices"] = [gpus["devices"][number] for number in numbers]
    uuids = {gpu["uuid"] for gpu in gpus["devices"]}
    stack["gpu_details"] = [gpu for gpu in stack["gpu_details"] if gpu["uuid"] in uuids]
    stack["mig"] = {uuid: found for uuid, found in stack["mig"].items() if uuid in uuids}
    names = {f"GPU{old}": f"GPU{new}" for new, old in enumerate(numbers)}

    def renamed(by_device: Mapping[str, Any]) -> dict[str, Any]:
        kept = (name for name in by_device if name in names or not re.fullmatch(r"GPU\d+", name))
        return {names.get(name, name): by_device[name] for name in kept}

    topology = stack["topology"]
    topology["links"] = {gpu: renamed(to) for gpu, to in renamed(topology["links"]).items()}
    topology["affinity"] = renamed(topology["affinity"])


@dataclass(frozen=True)
class Share:
    listed: int  # the GPUs that Slurm hands out on the node
    held: int  # those of them that the step has
    given: list[str]  # its CUDA_VISIBLE_DEVICES
    barred: int  # the GPUs whose device files it may not open
    in_image: bool

    def confine(self, facts: NodeFacts) -> bool:
        """Leave only the step's GPUs in the facts, and say whether the node may have others."""
        gpus, in_part = facts["gpus"], bool(self.barred or self.held < self.listed)
        if self.listed and not self.held:
            raise NixlopsError(
                f"the job holds none of its {self.listed} GPU(s); ask for them, as with "
                "nixlops_slurm_gpus, or set nixlops_gpus=none"
            )
        if gpus["fault"] == "other" and (in_part or self.in_image):
            suspect = "gres.conf and cgroup.conf" if in_part else "the image and Enroot's hooks"
            raise NixlopsError(f"its job step cannot use a GPU: {gpus['error']}; check {suspect}")
        seen = len(gpus["devices"])
        # Without a cgroup, only CUDA_VISIBLE_DEVICES keeps a job off the GPUs of others.
        if self.listed and seen and (seen > self.held or (in_part and not self.barred)):
            numbers = _named(self.given, [gpu["uuid"] for gpu in gpus["devices"]])
            if len(numbers) != self.held:
                raise NixlopsError(
                    f"the job holds {self.held} of its {max(seen, self.listed)} GPU(s), and "
                    "CUDA_VISIBLE_DEVICES does not say which; ask for all, or set nixlops_gpus=none"
                )
            _narrow(facts, numbers)
            return True
        return in_part

    def lack(self, facts: NodeFacts) -> str | None:
        """Slurm counts each instance of MIG as a GPU."""
        seen = len(facts["gpus"]["devices"])
        if seen < self.held and not (facts["gpus"]["error"] or facts["stack"]["mig"]):
            return f"its job step sees {seen} of the {self.held} GPU(s) that it holds"
        return None


def inspect(node: Task, listed: int, held: int) -> bool:
    """From inside its step. Returns whether the node may have GPUs that the step does not show."""
    slurm = node.settings.slurm
    inspection.check_settings(node)
    found = node.module("node_info", **inspection.request(node))
    facts, in_part = found["node"], False
    given = [gpu for gpu in (found["given_gpus"] or "").split(",") if gpu not in _NO_GPU]
    held = len(given) if names_gpus(slurm.step_options) else held
    share = Share(listed, held, given, found["barred_gpus"], bool(slurm.image))
    if node.settings.preflight.gpus != 0:
        in_part = share.confine(facts)
        if lack := share.lack(facts):
            node.run.add_problem(node.node, lack)
    if slurm.image:
        inspection.record_container(node, facts, 0)
    else:
        inspection.record(node, facts)
    return in_part


def partly_tested(node: Node) -> Check:
    message = f"only the {len(node.gpus['devices'])} GPU(s) of its job step are tested"
    return Check("partly-tested", "warn", message, "give the job all GPUs of its nodes", node.name)


def excused(check: Check, share: str | None) -> Check:
    """A count of GPUs that Slurm has decided says nothing of the node."""
    if check.level != "fail" or not share:
        return check
    if check.id == "fleet-gpus":
        cause = "the job holds only those" if share == PART else "Slurm lists none there"
        return replace(check, level="warn", fix=f"none; {cause}", faulty=False)
    if check.id == "gpu-count" and share == PART:
        return replace(check, fix="ask for more GPUs, or correct that number", faulty=False)
    return check
