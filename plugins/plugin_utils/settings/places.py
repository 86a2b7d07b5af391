"""Where things are: on the controller, and on a host."""

from dataclasses import dataclass
from pathlib import Path

from . import paths, values
from .variables import Group, variable


def _folder(name: str, written: object) -> Path:
    return paths.expanded(values.required(name, written)).absolute()


@dataclass(frozen=True)
class Output(Group):
    folder: Path = variable(_folder, name="output_dir")
    run_id: str | None = variable(values.optional)
    resume: str | None = variable(values.optional)
    keep_runs: int | None = variable(values.if_set(values.count), 1)


@dataclass(frozen=True)
class Host(Group):
    work_dir: str = variable(values.required)
    cache_dir: str = variable(values.required)
    image_python: str = variable(values.required)
    docker_host: str | None = variable(values.optional)


@dataclass(frozen=True)
class Cluster(Group):
    kubeconfig: str | None = variable(values.optional)
    context: str | None = variable(values.optional, name="kube_context")
