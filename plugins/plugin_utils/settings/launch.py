"""How far a run goes, and how its workers start."""

from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import NixlopsError
from . import values
from .profiles import AUTO, PROFILES
from .variables import Group, variable

_STEPS = ("build", "render", "deploy")


def _steps(name: str, written: Any) -> frozenset[str]:
    by_number = {str(number): step for number, step in enumerate(_STEPS, start=1)}
    words = values.words(name, written)
    if not words:
        raise NixlopsError(f"{name} is empty; use any of {', '.join(_STEPS)}")
    return frozenset(by_number.get(word) or values.choice(name, word, _STEPS) for word in words)


@dataclass(frozen=True)
class Launch(Group):
    steps: frozenset[str] = variable(_steps)
    start_timeout: int = variable(values.duration, 10)
    preflight_workers: bool = variable(values.boolean)
    pod_profile: str = variable(values.choice, (AUTO, *PROFILES))


def _container_options(name: str, written: Any) -> dict[str, Any]:
    options, merged = values.mapping(name, written), ("environment", "labels")
    return options | {part: values.mapping(f"{name}: {part}", options.get(part)) for part in merged}


@dataclass(frozen=True)
class Docker(Group):
    options: dict[str, Any] = variable(_container_options, name="docker_options")
