"""Settle on the run that a playbook is to act on, since `latest` may move while it goes on."""

from collections.abc import Callable
from pathlib import Path

from ...module_utils.errors import NixlopsError
from ..store import runs
from ..store.folder import LATEST, RunFolder
from ..task.task import NO_NODES, Task


def _find(task: Task, by_default: Callable[[Path], RunFolder]) -> None:
    if task.opened:
        task.open(task.run, new=task.opened["new"], image_only=task.opened["image_only"])
        return
    output = task.settings.output
    is_named = output.run_id not in (None, LATEST)
    run = RunFolder.find(output.folder, output.run_id) if is_named else by_default(output.folder)
    task.open(run, new=False, image_only=False)
    if task.stands_in and not task.traits.once and run.info["nodes"]:
        raise NixlopsError(NO_NODES)


def find_run(task: Task) -> None:
    _find(task, runs.last_launched)


def find_leftovers(task: Task) -> None:
    _find(task, runs.to_clean_up)
    run = task.run
    is_in_reach = task.traits.once or set(task.play_hosts).intersection(run.info["nodes"])
    if runs.is_measuring(run.info) and is_in_reach and not task.check_mode:
        run.stop_file.touch()  # first, so that its controller takes no lost worker for a problem
