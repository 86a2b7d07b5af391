"""Follow a playbook through ansible-runner's events, its steps' words and its run's events."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible_collections.nixlops.bench.plugins.plugin_utils.store import caller, events
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder

from .watcher import Watcher

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FAILURES = ("runner_on_failed", "runner_on_unreachable")


@dataclass
class Outcome:
    exit_status: int = 0
    cancelled: bool = False
    failure: str = ""  # the first error's message
    run: RunFolder | None = None  # the last that it opened or found
    only_looks: bool = False  # that run is a new one that was not to measure
    is_new: bool = False
    is_of_image: bool = False  # it only holds the build of an image
    roles: set[str] = field(default_factory=set)  # of which a task has started

    @property
    def succeeded(self) -> bool:
        return self.exit_status == 0

    @property
    def benchmark(self) -> RunFolder | None:
        return None if self.is_of_image else self.run


class Following:
    def __init__(self, private: Path, watcher: Watcher, outcome: Outcome) -> None:
        self._watcher, self._outcome = watcher, outcome
        self._said = caller.listener(private)
        self._follower: events.Follower | None = None
        self._output: deque[str] = deque(maxlen=12)
        self._raised: Exception | None = None

    def _tell(self, callback: Callable[..., None], *news: Any) -> None:
        try:
            if not self._raised:
                callback(*news)
        except Exception as error:  # raised through the runner, it would orphan the playbook
            self._raised = error

    def _poll(self) -> None:
        said = list(self._said.news())
        news = list(self._follower.news()) if self._follower else []
        repeated = set(map(str, news))  # an event is stored before it is said
        for text in said:
            if text not in repeated:
                self._tell(self._watcher.said, text)
        for event in news:
            self._tell(self._watcher.event, event)

    def _open(self, result: dict[str, Any]) -> None:
        outcome, run = self._outcome, RunFolder(Path(result["path"]))
        if outcome.run and outcome.run.path == run.path:
            return
        outcome.run, outcome.is_new, outcome.is_of_image = run, result["new"], result["image_only"]
        self._follower = events.Follower(run.path)
        self._tell(self._introduce, run)

    def _introduce(self, run: RunFolder) -> None:
        outcome = self._outcome
        outcome.only_looks = outcome.is_new and not run.info["controller"]["measures"]
        if not outcome.is_of_image:
            self._watcher.opened(run, outcome.only_looks)

    def take(self, event: dict[str, Any]) -> bool:
        """False tells the runner not to store the event."""
        text = _COLOUR.sub("", event.get("stdout", "")).replace("\r\n", "\n")
        kind, data = event.get("event"), event.get("event_data", {})
        result = data.get("res", {})
        if kind in _FAILURES and not data.get("ignore_errors"):
            self._outcome.failure = self._outcome.failure or str(result.get("msg", text))
        elif data.get("task_action") == "nixlops.bench.run_step" and "image_only" in result:
            self._open(result)
        elif kind == "playbook_on_task_start" and data.get("role"):
            self._poll()
            self._outcome.roles.add(role := data["role"].rpartition(".")[2])
            self._tell(self._watcher.role, role)
        if text:
            self._output.append(text)
            self._tell(self._watcher.output, text)
        return False

    def has_raised(self) -> bool:
        """Tells the news first."""
        self._poll()
        self._tell(self._watcher.tick)
        return self._raised is not None

    def end(self, exit_status: int | None, cancelled: bool) -> Outcome:
        """A playbook that a signal has killed has no exit status."""
        self._poll()
        if self._raised:
            raise self._raised
        outcome = self._outcome
        outcome.exit_status = 2 if exit_status is None else exit_status
        outcome.cancelled = cancelled
        outcome.failure = outcome.failure or "\n".join(self._output).strip()
        return outcome
