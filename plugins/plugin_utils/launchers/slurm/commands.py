"""The arguments of salloc and srun."""

import re

from ....module_utils.slurm.agent import LOADER
from ...settings.groups import Settings
from ...settings.slurm import Slurm


def salloc(slurm: Slurm, nodes: list[str]) -> list[str]:
    """For these nodes, or else for the number asked for."""
    wanted = {
        "partition": slurm.partition,
        "account": slurm.account,
        "nodes": len(nodes) or slurm.node_count,
        "nodelist": ",".join(nodes),
        "gpus-per-node": slurm.gpus,
        "time": slurm.minutes or 60,
    }
    return [
        *(f"--{option}={value}" for option, value in wanted.items() if value),
        *(("--exclusive", "--mem=0") if slurm.exclusive else ()),
        "--no-kill",  # a node that fails must not take the others' tests with it
        *slurm.job_options,
    ]


def srun(settings: Settings, job_id: str, name: str, node: str, in_image: bool) -> list[str]:
    slurm = settings.slurm
    command = ["srun", f"--jobid={job_id}", f"--job-name={name}", f"--nodelist={node}"]
    command += ["--nodes=1", "--ntasks=1", "--overlap", "--cpu-bind=none", "--mpi=none"]
    # A login node's limit on locked memory would break RDMA, and its folder may be its own.
    command += ["--propagate=NONE", "--export=ALL", "--chdir=/"]
    if in_image:
        command += [f"--container-image={slurm.image}", "--no-container-entrypoint"]
    own = (a for a in slurm.step_options if in_image or not re.match("--(no-)?container", a))
    python = settings.host.image_python if in_image else slurm.python
    return [*command, *own, python, "-I", "-c", LOADER]
