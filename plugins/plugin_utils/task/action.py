"""The shared body of the action plugins."""

import contextlib
import errno
import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from ansible.plugins.action import ActionBase

from ...module_utils.errors import NixlopsError
from ..model.traits import Traits
from ..store.files import write_json
from .play import Play
from .task import Task


def _end_with_playbook() -> None:
    """Ansible runs a task in a fork with its own session, which would outlive a killed playbook.

    It would go on writing to the run folder, and take a later clean-up for a fault of its node.
    """
    playbook = multiprocessing.parent_process()
    if playbook is None or os.getpgrp() != os.getpid():
        return

    def watch() -> None:
        while os.getppid() == playbook.pid:
            time.sleep(0.1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _collect_garbage_rarely() -> None:
    """A step's fork is short-lived, and most of what it allocates, it keeps."""
    if multiprocessing.parent_process():
        gc.freeze()
        gc.set_threshold(50_000)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"the controller cannot write: {error}. The workers go on and keep their logs; "
            "make room, then run collect.yml and cleanup.yml"
        )
    return str(error)


class StepAction(ActionBase):
    steps: ClassVar[Mapping[str, Callable[[Task], None]]]
    launchers: ClassVar[Mapping[str, Traits]]

    def _fail(self, task: Task, message: str) -> None:
        if task.failure_note and (self._task.run_once or self._task.any_errors_fatal):
            with contextlib.suppress(OSError):
                write_json(task.failure_note, {"message": message, "path": task.opened.get("path")})
                return
        task.result.update(failed=True, msg=message)

    def run(
        self, tmp: str | None = None, task_vars: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        super().run(tmp, task_vars)
        spec = {"step": {"type": "str", "required": True, "choices": list(self.steps)}}
        _, arguments = self.validate_argument_spec(spec)  # type: ignore[no-untyped-call]
        _end_with_playbook()
        _collect_garbage_rarely()
        task = Task(Play(self, task_vars or {}), self.launchers)
        try:
            self.steps[arguments["step"]](task)
        except (NixlopsError, OSError) as error:
            self._fail(task, _message(error))
        return task.result
