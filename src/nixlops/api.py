"""Check the nodes, plan a benchmark, run it, or clean it up."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.forecast import Forecast
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import Event, Progress
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Results
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder

from . import checked, running
from .checked import Preflight
from .following import Outcome
from .judging import analyze
from .playbook import Inventory, Playbooks
from .watcher import Watcher


@dataclass
class Run(Results):
    """The results of a run, the folder that holds its logs, and what it was expected to take."""

    path: Path = Path()
    forecast: Forecast | None = None


@dataclass
class _Callbacks(Watcher):
    on_output: Callable[[str], None] | None
    on_progress: Callable[[Progress], None] | None = None

    def output(self, text: str) -> None:
        if self.on_output:
            self.on_output(text)

    def event(self, event: Event) -> None:
        if self.on_progress and isinstance(event, Progress):
            self.on_progress(event)


def _folder(outcome: Outcome) -> RunFolder:
    if outcome.benchmark:
        return outcome.benchmark
    if outcome.cancelled:
        raise NixlopsError("cancelled before the run began")
    raise NixlopsError("the playbook opened no run:\n" * outcome.succeeded + outcome.failure)


def run_of(outcome: Outcome) -> Run:
    folder = _folder(outcome)
    results = analyze(folder.path)
    if results.passed and not (outcome.succeeded or outcome.cancelled):
        raise NixlopsError(f"the playbook failed after its tests had passed: {outcome.failure}")
    return Run(**vars(results), path=folder.path, forecast=folder.forecast)


def look(
    playbooks: Playbooks, is_plan: bool, watcher: Watcher, should_cancel: Callable[[], bool]
) -> Preflight:
    """A plan is the whole run under --check."""
    if is_plan:
        playbooks = replace(playbooks, arguments=playbooks.arguments.plus("--check"))
    name = "full" if is_plan else "preflight"
    with running.played(playbooks, name, watcher, should_cancel) as outcome:
        if outcome.run and not outcome.is_new:
            raise NixlopsError("the tags that are given leave preflight out")
        return checked.of_run(_folder(outcome), outcome, playbooks.arguments.is_check)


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
    playbooks = running.request(inventory, variables, limit, ansible_args, settings)
    watcher, stop = _Callbacks(on_output, on_progress), cancel or threading.Event()
    with running.played(playbooks, playbook, watcher, stop.is_set) as outcome:
        return run_of(outcome)


def preflight(
    inventory: Inventory = None,
    *,
    variables: Mapping[str, Any] | None = None,
    limit: str | None = None,
    ansible_args: Sequence[str] = (),
    on_output: Callable[[str], None] | None = None,
    cancel: threading.Event | None = None,
    **settings: Any,
) -> Preflight:
    """Run `preflight.yml`, which checks the nodes and changes none. The arguments are `run`'s."""
    playbooks = running.request(inventory, variables, limit, ansible_args, settings)
    return look(playbooks, False, _Callbacks(on_output), (cancel or threading.Event()).is_set)


def plan(
    inventory: Inventory = None,
    *,
    variables: Mapping[str, Any] | None = None,
    limit: str | None = None,
    ansible_args: Sequence[str] = (),
    on_output: Callable[[str], None] | None = None,
    cancel: threading.Event | None = None,
    **settings: Any,
) -> Preflight:
    """Check the nodes, and forecast what `run` would take. It changes and leaves nothing."""
    playbooks = running.request(inventory, variables, limit, ansible_args, settings)
    return look(playbooks, True, _Callbacks(on_output), (cancel or threading.Event()).is_set)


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
    playbooks = running.request(inventory, variables, limit, ansible_args, settings)
    running.clean_up(playbooks, _Callbacks(on_output))
