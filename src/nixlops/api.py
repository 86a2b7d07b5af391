"""Run a benchmark, or clean one up."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import Progress
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Results
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.text import suggestion
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import (
    PREFIX,
    VARIABLES,
)

from .judging import analyze
from .playbook import Inventory, Playbooks


@dataclass
class Run(Results):
    """The results of a run, and the folder that holds its logs."""

    path: Path = Path()


def _variables(variables: Mapping[str, Any] | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    known = [name.removeprefix(PREFIX) for name in VARIABLES]
    for name in settings:
        if name not in known:
            raise NixlopsError(f"unknown setting {name}{suggestion(name, known)}")
    return {**(variables or {}), **{PREFIX + name: value for name, value in settings.items()}}


def _wind_up(playbooks: Playbooks, folder: Path) -> None:
    """Stop an interrupted run's workers, keep their logs, and write its results."""
    this_run = {"nixlops_output_dir": folder.parent, "nixlops_run_id": folder.name}
    playbooks = replace(playbooks, variables={**playbooks.variables, **this_run})
    playbooks.play("cleanup")
    playbooks.play("collect")


def run(
    inventory: Inventory = None,
    *,
    variables: Mapping[str, Any] | None = None,
    limit: str | None = None,
    ansible_args: Sequence[str] = (),
    on_progress: Callable[[Progress], None] | None = None,
    on_output: Callable[[str], None] | None = None,
    cancel: threading.Event | None = None,
    playbook: Literal["full", "elastic"] = "full",
    **settings: Any,
) -> Run:
    """Run `full.yml`, or `elastic.yml`, and return its results, whether it passed or not.

    `inventory` is a path, a dict or a list of those; None is this machine. `settings` are the
    `nixlops_*` variables without their prefix. Setting `cancel` stops the run, cleans up and
    returns what was measured. Raises NixlopsError if the input is refused before a run is opened.
    """
    if playbook not in ("full", "elastic"):
        raise NixlopsError(f"playbook is {playbook!r}; use full or elastic")
    arguments = [*ansible_args, *(["--limit", limit] if limit else [])]
    playbooks = Playbooks(inventory, _variables(variables, settings), arguments, on_output)
    opened: list[Path] = []
    try:
        outcome = playbooks.play(
            playbook, (cancel or threading.Event()).is_set, opened.append, on_progress
        )
    except BaseException:
        if opened:
            with contextlib.suppress(NixlopsError):
                _wind_up(replace(playbooks, on_output=None), opened[0])
        raise
    if not opened:
        raise NixlopsError(
            "cancelled before the run began" if outcome.cancelled else outcome.failure
        )
    if outcome.cancelled:
        _wind_up(playbooks, opened[0])
    results = analyze(opened[0])
    if results.passed and not (outcome.succeeded or outcome.cancelled):
        raise NixlopsError(f"the playbook failed after its tests had passed: {outcome.failure}")
    return Run(**vars(results), path=opened[0])


def cleanup(
    inventory: Inventory = None,
    *,
    variables: Mapping[str, Any] | None = None,
    limit: str | None = None,
    ansible_args: Sequence[str] = (),
    on_output: Callable[[str], None] | None = None,
    **settings: Any,
) -> None:
    """Remove what the latest run, or `run_id`, left on the nodes. Raises if something stays."""
    arguments = [*ansible_args, *(["--limit", limit] if limit else [])]
    playbooks = Playbooks(inventory, _variables(variables, settings), arguments, on_output)
    outcome = playbooks.play("cleanup")
    if not outcome.succeeded:
        raise NixlopsError(outcome.failure)
