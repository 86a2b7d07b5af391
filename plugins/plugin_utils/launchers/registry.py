"""The launchers by name. No other file tells them apart."""

from ..task.task import Task
from .base import Launcher
from .docker import Docker
from .host import Host
from .kubernetes.launcher import Kubernetes
from .slurm.launcher import Slurm

LAUNCHERS: dict[str, type[Launcher]] = {
    "host": Host,
    "docker": Docker,
    "kubernetes": Kubernetes,
    "slurm": Slurm,
}
TRAITS = {name: launcher.traits for name, launcher in LAUNCHERS.items()}


def requested(task: Task) -> Launcher:
    return LAUNCHERS[task.settings.launcher](task)


def of_run(task: Task) -> Launcher:
    return LAUNCHERS[task.run.info["launcher"]](task)
