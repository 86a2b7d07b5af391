"""Talk to the worker in a pod. Its records come from the pod's log, and gaps from its spool."""

import contextlib
import json
import time
from collections.abc import Iterator
from typing import cast

from ....module_utils import waiting
from ....module_utils.contract import layout
from ....module_utils.contract.schedule import Plan, Retest, time_limit
from ....module_utils.errors import NixlopsError
from ...kube import evidence
from ...kube.api import Api
from ...kube.execution import Interrupted
from ...kube.patience import OUTAGE_SECONDS, PASSING, ApiError
from ...kube.pods import Pod
from ...task.task import Task
from ...workers import assignment, messages, terms
from ...workers.channel import Channel

INSPECT_SECONDS = 180
# A log that the kubelet has rotated can also just fall silent.
_QUIET_SECONDS = 12
_RESUME_LINES = 50
_NEWS_SECONDS = 10  # by which the watch may lag behind the end of a pod
# A stream costs a file descriptor. A larger run reads its logs at intervals instead.
MAX_STREAMS = 128
_READS_A_SECOND, _EXECS_A_SECOND = 50, 10  # of all nodes together, while they are waited for


def start_seconds(task: Task) -> int:
    """A Job's first deadline. The tests' time is added once they are planned."""
    return terms.start_patience(task) + INSPECT_SECONDS


class PodWorker(Channel):
    def __init__(self, task: Task, api: Api, pod: Pod, fleet_size: int) -> None:
        super().__init__(task)
        self._api, self.pod, self._fleet_size = api, pod, fleet_size
        self._command = messages.container_control(task)
        self._answered = time.monotonic()
        self._read_up_to: str | None = None  # by the node's clock

    def keep_evidence(self) -> None:
        evidence.keep_pod(self._api, self.pod, self.task.run.node_dir(self.task.node))

    def _extend_deadline(self) -> None:
        """It counts from the Job's start, so each wave adds to all before it."""
        task, plan = self.task, assignment.of(self.task)["plan"]
        stages = [plan, *(cast(Plan, {**plan, "retests": wave}) for wave in task.run.waves)]
        patience = terms.patience(task)
        testing = sum(patience + time_limit(stage) for stage in stages)
        spec = {"activeDeadlineSeconds": start_seconds(task) + patience + testing}
        self._api.call("PATCH", self._api.path("Job", self.pod.owner), {"spec": spec})

    def control(self, command: str, request: object) -> str:
        if self.pod.name == self.pod.owner:
            self.pod.look()
        line = json.dumps(request)
        return self._api.execute(self.pod.name, self.pod.container, [*self._command, command], line)

    def send(self, message: object) -> None:
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return super().send(message)
            except ApiError as error:
                may_pass = error.status in PASSING and not isinstance(error, Interrupted)
                if not may_pass:
                    waiting.until(self.pod.has_ended, _NEWS_SECONDS, 0.1)
                cause = self.pod.why_ended()
                if cause or not may_pass or time.monotonic() > deadline:
                    raise NixlopsError(cause or str(error)) from error
            self.pod.await_change(self._pause)

    def start(self, config: layout.Config) -> None:
        self._extend_deadline()
        super().start(config)

    def retest(self, wave: list[Retest]) -> None:
        self._extend_deadline()
        super().retest(wave)

    @property
    def _pause(self) -> float:
        return max(0.5, self._fleet_size / _READS_A_SECOND)

    def _log(self, follow: float, is_resumed: bool) -> Iterator[str]:
        since = self._read_up_to if is_resumed else None
        tail = _RESUME_LINES if is_resumed and self.records.count and not since else None
        query = {"timestamps": "true", "sinceTime": since, "tailLines": tail}
        with contextlib.suppress(ApiError):
            for line in self._api.log(self.pod.name, self.pod.container, follow, **query):
                stamp, is_stamped, text = line.partition(" ")
                self._read_up_to = stamp if is_stamped and stamp[:4].isdecimal() else since
                yield text

    def _read_log(self, until: str, follow: float = 0, is_resumed: bool = True) -> bool:
        """Stops at the awaited record, or when the log ends or falls silent. False at a gap."""
        return self.records.take_log(self._log(follow, is_resumed), until, is_live=bool(follow))

    def _follow_log(self, until: str) -> None:
        """Until the awaited record, a gap, a long silence or the pod's end."""
        if self._fleet_size <= MAX_STREAMS:
            self._read_log(until, follow=_QUIET_SECONDS)
            return
        heard, count, pause = time.monotonic(), self.records.count, self._pause / 4
        while self._read_log(until) and not (self.records.has(until) or self.pod.has_ended()):
            if self.records.count > count:
                heard, count = time.monotonic(), self.records.count
            elif time.monotonic() > heard + self._fleet_size / _EXECS_A_SECOND:
                return
            self.pod.await_change(pause)  # a pod that is deleted takes its log along
            pause = min(2 * pause, self._pause)

    def _catch_up(self, until: str) -> str:
        """Take all records that there are, and return the worker's state. Raises if it is gone."""
        if cause := self.pod.why_ended():
            is_whole = self._read_log(until, is_resumed=False)
            if not self.records.has(until):
                lost = "" if is_whole else ", and the kubelet has dropped part of its log"
                raise NixlopsError(cause + lost)
            return "gone"
        return self.drain()

    def follow(self, until: str, seconds: int) -> None:
        self._answered = time.monotonic()
        super().follow(until, seconds)

    def await_records(self, until: str) -> str:
        state, count = "running", self.records.count
        try:
            if self.pod.look():
                self._follow_log(until)
            if self.records.count > count:
                self._answered = time.monotonic()
            if not self.records.has(until):
                state = self._catch_up(until)
            self._answered = time.monotonic()
        except ApiError as error:
            if time.monotonic() > self._answered + OUTAGE_SECONDS:
                raise NixlopsError(f"lost contact with its pod: {error}") from error
            time.sleep(self._pause)
        # The status of a pod follows its process by a second, and says more.
        return "running" if state == "gone" else state

    def salvage(self) -> None:
        with contextlib.suppress(NixlopsError):
            self._catch_up("end")

    def close(self) -> None:
        """The launcher deletes all of a run's objects together."""
