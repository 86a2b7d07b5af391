"""The conversation with one node's worker. A launcher supplies the way to it."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator

from ...module_utils.contract import layout
from ...module_utils.contract.schedule import Retest
from ...module_utils.contract.signatures import DISK_FULL
from ...module_utils.errors import NixlopsError
from ...module_utils.retry import retried
from ..task.remote import RECONNECT_PAUSES, Unreachable
from ..task.task import Task
from . import terms
from .records import Records

_POLL_SECONDS = 15


class Channel(ABC):
    spool_stays = False  # a container or a job step takes its spool along when it is killed

    def __init__(self, task: Task) -> None:
        self.task = task
        self.records = Records(task)

    @abstractmethod
    def control(self, command: str, request: object) -> str:
        """Run one of worker/control.py's commands beside the worker."""

    @abstractmethod
    def salvage(self) -> None:
        """Take the records of a worker that is about to go. They may be the only copy."""

    @abstractmethod
    def close(self) -> None:
        """Remove the worker and its files."""

    def explain(self, until: str) -> None:
        """After a failure, take the worker's last records, or raise a better cause."""
        return

    def send(self, message: object) -> None:
        self.control("submit", message)

    def start(self, config: layout.Config) -> None:
        """Of a worker that its container has started, and that waits for this."""
        with self._explained("joined"):
            self.send(config)
        self.follow("joined", terms.patience(self.task))

    def hand_over(self, stage: layout.Stage) -> None:
        with self._explained("end"):
            self.send(stage)

    def start_with(self, config: layout.Config, stage: layout.Stage) -> None:
        self.start(config)
        self.hand_over(stage)

    def retest(self, wave: list[Retest]) -> None:
        self.send(wave)

    def follow(self, until: str, seconds: int) -> None:
        """File the worker's records as they come, up to the first of this type."""
        deadline = time.monotonic() + seconds
        with self._explained(until):
            while not self.records.has(until):
                state = self.await_records(until)
                if not self.records.has(until):
                    _check_alive(state, deadline)

    def await_records(self, until: str) -> str:
        """Returns the worker's state."""
        return retried(lambda: self._poll(_POLL_SECONDS, until), Unreachable, RECONNECT_PAUSES)

    def drain(self) -> str:
        while (state := self._poll(wait=0)) == "more":
            pass
        return state

    def remove(self) -> None:
        run, node = self.task.run, self.task.node
        if run.is_working(node):
            self.salvage()
            self.records.give_up()
        self.close()
        run.update_state(node, {"workspace": None})

    def _poll(self, wait: int, until: str | None = None) -> str:
        stays = self.spool_stays and wait > 0
        request = {"offset": self.records.offset, "wait": wait, "spool_stays": stays}
        request["releases"] = until == "end"
        return self.records.take_reply(self.control("follow", request))

    @contextlib.contextmanager
    def _explained(self, until: str) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except NixlopsError:
            self.explain(until)
            if not self.records.has(until):
                raise


def _check_alive(state: str, deadline: float) -> None:
    if state == "full":
        raise NixlopsError(f"{DISK_FULL}: the worker had no room for its logs, and ended")
    if state in ("gone", "frozen") or time.monotonic() > deadline:
        cause = {"gone": "died", "frozen": "froze"}.get(state, "ran out of time")
        raise NixlopsError(f"the worker {cause} before it had finished")
