"""The arguments of salloc and srun."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ....module_utils.contract.layout import LOADER
from ....module_utils.slurm.client import Gres
from ...settings.groups import Settings
from ...settings.slurm import Slurm

# Without them, in the image or here, Enroot's hook brings no driver or no CUDA into a container.
_FOR_ENROOT = ("NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_DRIVER_CAPABILITIES=compute,utility")
_GPU_OPTION = re.compile(r"--(gres|gpus[\w-]*|tres-per-task)=")


def names_gpus(options: list[str]) -> bool:
    return any(map(_GPU_OPTION.match, options))


def salloc(slurm: Slurm, nodes: list[str], minutes: int, gpus: int) -> list[str]:
    """For these nodes, or else for the number asked for. Each is known to have so many GPUs."""
    # A partition may overrule --exclusive, and a site may refuse a job that names no GPU.
    is_implied = slurm.exclusive and not (slurm.gpus or names_gpus(slurm.job_options))
    wanted = {
        "partition": slurm.partition,
        "account": slurm.account,
        "nodes": len(nodes) or slurm.node_count,
        "nodelist": ",".join(nodes),
        "gpus-per-node": slurm.gpus,
        "gres": gpus and is_implied and f"gpu:{gpus}",
        "time": minutes,
    }
    return [
        *(f"--{option}={value}" for option, value in wanted.items() if value),
        *(("--exclusive", "--mem=0") if slurm.exclusive else ()),
        "--no-kill",  # a node that fails must not take the others' tests with it
        *slurm.job_options,
    ]


@dataclass(frozen=True)
class Steps:
    """Those of one job."""

    job_id: str
    name: str
    gres: Mapping[str, Gres]  # what each node's worker is to hold
    has_container_env: bool = False  # an option of newer releases of Pyxis

    def _srun(self, node: str, options: list[str], python: str, suffix: str = "") -> list[str]:
        command = ["srun", f"--jobid={self.job_id}", f"--job-name={self.name}{suffix}"]
        command += [f"--nodelist={node}", "--nodes=1", "--ntasks=1", "--overlap"]
        command += ["--cpu-bind=none", "--mpi=none"]
        # A login node's limit on locked memory would break RDMA, and its folder may be its own.
        command += ["--propagate=NONE", "--export=ALL", "--chdir=/"]
        return [*command, *options, python, "-I", "-c", LOADER, "agent"]

    @cached_property
    def _alike(self) -> list[list[str]]:
        """The nodes, by what they hold."""
        found = defaultdict(list)
        for node, held in self.gres.items():
            found[tuple(held.items())].append(node)
        return list(found.values())

    def _claim(self, node: str) -> list[str]:
        """Or the step gets none of what --exclusive implies, or asks for the total of --gpus."""
        own = self.gres.get(node)
        if not own:
            return []
        claim = ["--gres=" + ",".join(f"{name}:{count}" for name, count in own.items())]
        # Slurm 22.05 refuses the step if any node of the job, though not named, could not run it.
        poorer = [
            ",".join(others)
            for others in self._alike
            if any(self.gres[others[0]].get(name, 0) < count for name, count in own.items())
        ]
        return claim + [f"--exclude={','.join(poorer)}"] * bool(poorer)

    def of_worker(self, settings: Settings, node: str) -> list[str]:
        slurm = settings.slurm
        claim = [] if names_gpus(slurm.step_options) else self._claim(node)
        if not slurm.image:
            return self._srun(node, claim + _on_host(slurm), slurm.python)
        image = [f"--container-image={slurm.image}", "--no-container-entrypoint"]
        has_gpus = self.gres.get(node, {}).get("gpu") and settings.preflight.gpus != 0
        if has_gpus and self.has_container_env:
            image.append("--container-env=CUDA_VISIBLE_DEVICES")  # or the image's would win
        srun = self._srun(node, claim + image + slurm.step_options, settings.host.image_python)
        return ["env", *_FOR_ENROOT, *srun] if has_gpus else srun

    def of_helper(self, settings: Settings, node: str, role: str) -> list[str]:
        """For etcd or a branch: outside the image, and without the worker's GPUs."""
        own = [option for option in _on_host(settings.slurm) if not _GPU_OPTION.match(option)]
        return self._srun(node, ["--gres=none", *own], settings.slurm.python, f"-{role}")


def _on_host(slurm: Slurm) -> list[str]:
    return [option for option in slurm.step_options if not re.match("--(no-)?container", option)]
