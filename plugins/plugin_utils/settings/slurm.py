"""The `nixlops_slurm_*` variables."""

import math
import re
from dataclasses import dataclass
from typing import Any

from ...module_utils.containers.reference import DOCKER_HUB, Reference
from ...module_utils.errors import NixlopsError
from . import values
from .variables import Group, variable

_CLOCK = re.compile(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]{1,2}){0,2})")
_SHORTEST_BARE_SECONDS = 300
# With these the run could no longer find, hold or release its job, or hear its agents.
_RESERVED = (
    *("job-name", "jobid", "no-shell", "clusters", "nodes", "nodelist", "ntasks"),
    *("input", "output", "error", "label", "pty", "unbuffered"),
)


def clock_seconds(text: str) -> int | None:
    """Of a time as Slurm writes it, such as 1-12:00:00. None for UNLIMITED and its like."""
    if not (clock := _CLOCK.fullmatch(text)):
        return None
    parts = [int(part) for part in clock[2].split(":")]
    units = (3600, 60, 1) if clock[1] or len(parts) == 3 else (60, 1)
    return int(clock[1] or 0) * 86400 + sum(a * b for a, b in zip(parts, units, strict=False))


def _minutes(name: str, written: Any) -> int:
    """YAML reads an unquoted 1:30:00 as 5400, so a bare number cannot mean minutes here."""
    text = values.text(name, written).strip()
    if text.isdecimal() and int(text) < _SHORTEST_BARE_SECONDS:
        raise NixlopsError(
            f"{name} is {written!r}, which would be seconds; write a time such as 90m"
        )
    seconds = None if text.isdecimal() else clock_seconds(text)
    if seconds is None:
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


def _pyxis_name(name: str, written: Any) -> str:
    """Enroot puts a # after the registry. A file, or a name in that form, stays as it is."""
    image = values.required(name, written)
    if image.startswith(("/", "./")) or image.endswith((".sqsh", ".squashfs")):
        return image
    try:
        reference = Reference.parse(image.removeprefix("docker://").replace("#", "/", 1))
    except NixlopsError as error:
        raise NixlopsError(f"{name} {error}") from error
    path = str(reference).removeprefix(f"{reference.host}/")
    return path if reference.host == DOCKER_HUB else f"{reference.host}#{path}"


def _nodes(name: str, written: Any) -> int | str | None:
    joined = ",".join(values.words(name, written))
    if joined.isdecimal():
        return values.count(name, joined, 1)
    if joined and not re.fullmatch(r"\w[\w.,\[\]-]*", joined):
        raise NixlopsError(f"{name} is {written!r}; use a number, or nodes such as gpu[01-04]")
    return joined or None


@dataclass(frozen=True)
class Slurm(Group):
    infix = "slurm_"

    login: str = variable(values.required)
    partition: str | None = variable(values.optional)
    account: str | None = variable(values.optional)
    nodes: int | str | None = variable(_nodes)
    gpus: int | None = variable(values.if_set(values.count), 1, 1024)
    minutes: int | None = variable(values.if_set(_minutes), name="slurm_time_limit")
    exclusive: bool = variable(values.boolean)
    job_id: int | None = variable(values.if_set(values.count), 1, 2**32)
    job_options: list[str] = variable(_further_arguments)
    step_options: list[str] = variable(_further_arguments)
    python: str = variable(values.required)
    work_dir: str = variable(values.required)
    idle_timeout: int | None = variable(values.if_set(values.count), 10, 10**6)
    image: str | None = variable(values.if_set(_pyxis_name), name="image")

    @property
    def node_count(self) -> int | None:
        return self.nodes if isinstance(self.nodes, int) else None

    @property
    def node_list(self) -> str | None:
        return self.nodes if isinstance(self.nodes, str) else None

    def has_job_option(self, name: str) -> bool:
        return any(option.startswith(f"--{name}=") for option in self.job_options)
