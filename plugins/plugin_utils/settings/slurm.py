"""The `nixlops_slurm_*` variables, and the arguments of salloc and srun that follow from them."""

import math
import re
from typing import Any

from ...module_utils.containers.reference import DOCKER_HUB, Reference
from ...module_utils.errors import NixlopsError
from ...module_utils.slurm.agent import LOADER
from . import values
from .groups import Variables

_CLOCK = re.compile(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]{1,2}){0,2})")
_SHORTEST_BARE_SECONDS = 300
# With these the run could no longer find, hold or release its job, or hear its agents.
_RESERVED = (
    *("job-name", "jobid", "no-shell", "clusters", "nodes", "nodelist", "ntasks"),
    *("input", "output", "error", "label", "pty", "unbuffered"),
)


def _minutes(name: str, written: Any) -> int:
    """YAML reads an unquoted 1:30:00 as 5400, so a bare number cannot mean minutes here."""
    text = values.text(name, written).strip()
    if text.isdecimal() and int(text) < _SHORTEST_BARE_SECONDS:
        raise NixlopsError(
            f"{name} is {written!r}, which would be seconds; write a time such as 90m"
        )
    if (clock := _CLOCK.fullmatch(text)) and not text.isdecimal():
        parts = [int(part) for part in clock[2].split(":")]
        units = (3600, 60, 1) if clock[1] or len(parts) == 3 else (60, 1)
        seconds = int(clock[1] or 0) * 86400 + sum(
            a * b for a, b in zip(parts, units, strict=False)
        )
    else:
        seconds = values.seconds(name, text)
    if not seconds:
        raise NixlopsError(f"{name} is {written!r}, which Slurm would take as no limit")
    return math.ceil(seconds / 60)


def _further_arguments(name: str, written: Any) -> list[str]:
    arguments = values.arguments(name, written)
    for argument in arguments:
        option = re.match(r"--(\w[\w-]*)(=|$)", argument)
        if not option:
            raise NixlopsError(f"{name} holds {argument!r}; use long options, as in --qos=high")
        if any(reserved.startswith(option[1]) for reserved in _RESERVED):  # Slurm takes prefixes
            raise NixlopsError(f"{name} holds --{option[1]}, which nixlops must set itself")
    return arguments


def pyxis_name(image: str) -> str:
    """Enroot puts a # after the registry. A file, or a name in that form, stays as it is."""
    if image.startswith(("/", "./")) or image.endswith((".sqsh", ".squashfs")):
        return image
    try:
        reference = Reference.parse(image.removeprefix("docker://").replace("#", "/", 1))
    except NixlopsError as error:
        raise NixlopsError(f"nixlops_image {error}") from error
    path = str(reference).removeprefix(f"{reference.host}/")
    return path if reference.host == DOCKER_HUB else f"{reference.host}#{path}"


class SlurmOptions:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.login = variables.required("slurm_login")
        self.partition = variables.optional("slurm_partition")
        self.job_id = self._count("slurm_job_id", 2**32)
        self.gpus = self._count("slurm_gpus", 1024)
        self.exclusive = values.boolean(*variables.raw("slurm_exclusive"))
        self.minutes = _minutes(*variables.raw("slurm_time_limit"))
        self.node_count, self.node_list = self._nodes()
        self._idle_seconds = self._count("slurm_idle_timeout", 10**6, least=10)
        self._job_arguments = _further_arguments(*variables.raw("slurm_job_options"))
        self._step_arguments = _further_arguments(*variables.raw("slurm_step_options"))
        image = variables.optional("image")
        self.image = pyxis_name(image) if image else None
        variables.start_timeout  # noqa: B018 - checked before a job is asked for
        if self.gpus and variables.gpus not in (None, 0, self.gpus):
            raise NixlopsError(
                f"nixlops_gpus expects {variables.gpus} GPU(s) a node, "
                f"and nixlops_slurm_gpus asks for {self.gpus}"
            )

    def _count(self, name: str, most: int, least: int = 1) -> int | None:
        is_set = self._variables.optional(name)
        return values.count(*self._variables.raw(name), least, most) if is_set else None

    def _nodes(self) -> tuple[int | None, str | None]:
        name, written = self._variables.raw("slurm_nodes")
        joined = ",".join(values.words(name, written))
        if joined.isdecimal():
            return values.count(name, joined, 1), None
        if joined and not re.fullmatch(r"\w[\w.,\[\]-]*", joined):
            raise NixlopsError(f"{name} is {written!r}; use a number, or nodes such as gpu[01-04]")
        return None, joined or None

    @property
    def holds_whole_nodes(self) -> bool:
        """Whether it is certain that the job sees every GPU of its nodes."""
        return self.exclusive and not (self.gpus or self.job_id)

    def idle_seconds(self, nodes: int) -> int:
        """The controller is silent while it judges, which takes longer with more nodes."""
        return self._idle_seconds or 60 + nodes

    def salloc(self, nodes: list[str]) -> list[str]:
        """For these nodes, or else for the number asked for."""
        wanted = {
            "partition": self.partition,
            "account": self._variables.optional("slurm_account"),
            "nodes": len(nodes) or self.node_count,
            "nodelist": ",".join(nodes),
            "gpus-per-node": self.gpus,
            "time": self.minutes,
        }
        return [
            *(f"--{option}={value}" for option, value in wanted.items() if value),
            *(("--exclusive", "--mem=0") if self.exclusive else ()),
            "--no-kill",  # a node that fails must not take the others' tests with it
            *self._job_arguments,
        ]

    def srun(self, job_id: str, name: str, node: str, in_image: bool) -> list[str]:
        command = ["srun", f"--jobid={job_id}", f"--job-name={name}", f"--nodelist={node}"]
        command += ["--nodes=1", "--ntasks=1", "--overlap", "--cpu-bind=none", "--mpi=none"]
        # A login node's limit on locked memory would break RDMA, and its folder may be its own.
        command += ["--propagate=NONE", "--export=ALL", "--chdir=/"]
        if in_image:
            command += [f"--container-image={self.image}", "--no-container-entrypoint"]
        own = (a for a in self._step_arguments if in_image or not re.match("--(no-)?container", a))
        python = self._variables.required("image_python" if in_image else "slurm_python")
        return [*command, *own, python, "-I", "-c", LOADER]
