"""A playbook from the user's request to its end, with the clean-up if it is interrupted."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.text import suggestion
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import (
    PREFIX,
    VARIABLES,
)

from . import arguments, passwords
from .following import Outcome
from .playbook import Inventory, Playbooks
from .watcher import Watcher


def request(
    inventory: Inventory,
    variables: Mapping[str, Any] | None,
    limit: str | None,
    ansible_args: Sequence[str],
    settings: Mapping[str, Any],
) -> Playbooks:
    """Refuses what it can at once, and then asks for the passwords."""
    known = [name.removeprefix(PREFIX) for name in VARIABLES]
    for name in settings:
        if name not in known:
            raise NixlopsError(f"unknown setting {name}{suggestion(name, known)}")
    taken = arguments.read(ansible_args)
    if limit and set(taken.values("--limit")) - {limit}:
        raise NixlopsError("a limit is given twice, and Ansible would drop one; join the patterns")
    return Playbooks(
        inventory,
        {**(variables or {}), **{PREFIX + name: value for name, value in settings.items()}},
        taken.plus(f"--limit={limit}") if limit else taken,
        {} if taken.only_lists else passwords.ask(taken),
    )


class _OnlyOutput(Watcher):
    """A clean-up's playbooks find the run again, and would repeat all its events."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def output(self, text: str) -> None:
        self._watcher.output(text)

    def tick(self) -> None:
        self._watcher.tick()


def _wind_up(playbooks: Playbooks, outcome: Outcome, watcher: Watcher) -> None:
    """Stop an interrupted run's workers, keep their logs, and write its results."""
    if not outcome.run or playbooks.arguments.is_check:
        return
    watcher.stopping()
    folder = outcome.run.path
    this_run = {"nixlops_output_dir": folder.parent, "nixlops_run_id": folder.name}
    playbooks = replace(
        playbooks,
        variables={**playbooks.variables, **this_run},
        arguments=replace(playbooks.arguments.for_all_tasks(), playbooks=[]),
    )
    playbooks.play("cleanup", _OnlyOutput(watcher))
    if not outcome.only_looks:
        playbooks.play("collect", _OnlyOutput(watcher))


@contextlib.contextmanager
def played(
    playbooks: Playbooks, name: str, watcher: Watcher, should_cancel: Callable[[], bool]
) -> Iterator[Outcome]:
    """A check's run folder lasts for the block."""
    with contextlib.ExitStack() as stack:
        outcome = Outcome()
        try:
            stack.enter_context(playbooks.playing(name, watcher, should_cancel, outcome))
        except BaseException:
            with contextlib.suppress(NixlopsError):
                _wind_up(playbooks, outcome, Watcher())
            raise
        if outcome.cancelled:
            _wind_up(playbooks, outcome, watcher)
        yield outcome


def clean_up(playbooks: Playbooks, watcher: Watcher) -> None:
    """Raises if something stays."""
    outcome = replace(playbooks, arguments=playbooks.arguments.for_all_tasks()).play(
        "cleanup", watcher
    )
    if not outcome.succeeded:
        raise NixlopsError(outcome.failure)
