"""Talk to the worker in a pod. Its records come from the pod's log, and gaps from its spool."""

import contextlib
import json
import time
from typing import cast

from ....module_utils.contract import layout
from ....module_utils.contract.schedule import Plan, Retest, time_limit
from ....module_utils.errors import NixlopsError
from ...kube import evidence
from ...kube.api import Api, ApiError
from ...kube.pods import OUTAGE_SECONDS, Pod
from ...task.task import Task
from ...workers import messages, terms
from ...workers.channel import Channel

INSPECT_SECONDS = 180
# A log that the kubelet has rotated can also just fall silent.
_QUIET_SECONDS = 12
_RESUME_LINES = 50


def start_seconds(task: Task) -> int:
    """A Job's first deadline. The tests' time is added once they are planned."""
    return terms.start_patience(task) + INSPECT_SECONDS


class PodWorker(Channel):
    def __init__(self, task: Task, api: Api, pod: Pod) -> None:
        super().__init__(task)
        self._api, self.pod = api, pod
        self._command = messages.container_control(task)
        self._answered = time.monotonic()

    def keep_evidence(self) -> None:
        evidence.keep_pod(self._api, self.pod, self.task.run.node_dir(self.task.node))

    def patch_job(self, **spec: object) -> None:
        self._api.call("PATCH", self._api.path("Job", self.pod.owner), {"spec": spec})

    def _extend_deadline(self) -> None:
        """It counts from the Job's start, so each wave adds to all before it."""
        task = self.task
        stages = [task.plan, *(cast(Plan, {**task.plan, "retests": w}) for w in task.run.waves)]
        testing = sum(terms.patience(task) + time_limit(stage) for stage in stages)
        self.patch_job(activeDeadlineSeconds=start_seconds(task) + terms.patience(task) + testing)

    def control(self, command: str, request: object) -> str:
        if not self.pod.seen:
            self.pod.look()
        line = json.dumps(request)
        return self._api.execute(self.pod.name, self.pod.container, [*self._command, command], line)

    def send(self, message: object) -> None:
        try:
            super().send(message)
        except ApiError as error:
            raise NixlopsError(self.pod.why_ended() or str(error)) from error

    def start(self, config: layout.Config) -> None:
        self._extend_deadline()
        super().start(config)

    def retest(self, wave: list[Retest]) -> None:
        self._extend_deadline()
        super().retest(wave)

    def _read_log(self, until: str, **query: object) -> bool:
        """Stops at the awaited record, or when the log ends or falls silent. False at a gap."""
        whole = True
        with contextlib.suppress(ApiError):
            for line in self._api.log(self.pod.name, self.pod.container, _QUIET_SECONDS, **query):
                whole = self.records.take_from_log(line)
                if not whole or self.records.has(until):
                    break
        self.records.save()
        return whole

    def _catch_up(self, until: str) -> str:
        """Take all records that there are, and return the worker's state. Raises if it is gone."""
        if cause := self.pod.why_ended():
            lost = "" if self._read_log(until) else ", and the kubelet has dropped part of its log"
            if not self.records.has(until):
                raise NixlopsError(cause + lost)
            return "gone"
        return self.drain()

    def follow(self, until: str, seconds: int) -> None:
        self._answered = time.monotonic()
        super().follow(until, seconds)

    def await_records(self, until: str) -> str:
        state = "running"
        try:
            if self.pod.seen:
                tail = _RESUME_LINES if self.records.count else None
                self._read_log(until, follow="true", tailLines=tail)
            if not self.records.has(until):
                state = self._catch_up(until)
            self._answered = time.monotonic()
        except ApiError as error:
            if time.monotonic() > self._answered + OUTAGE_SECONDS:
                raise NixlopsError(f"lost contact with its pod: {error}") from error
            time.sleep(0.5)
        # The status of a pod follows its process by a second, and says more.
        return "running" if state == "gone" else state

    def salvage(self) -> None:
        with contextlib.suppress(NixlopsError):
            self._catch_up("end")

    def close(self) -> None:
        """The launcher deletes all of a run's objects together."""
