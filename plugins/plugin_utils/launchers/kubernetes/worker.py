"""Talk to the worker in a pod. Its records come from the pod's log, and gaps from its spool."""

import contextlib
import json
import time

from ....module_utils.errors import NixlopsError
from ...kube import evidence
from ...kube.api import Api, ApiError
from ...kube.pods import OUTAGE_SECONDS, Pod
from ...task.task import Step
from ...workers import messages
from ...workers.records import Records

# A log that the kubelet has rotated can also just fall silent.
_QUIET_SECONDS = 12
_RESUME_LINES = 50


class PodWorker:
    def __init__(self, api: Api, pod: Pod, step: Step) -> None:
        self._api = api
        self.pod = pod
        self.step = step
        self.records = Records(step)
        self._command = messages.container_control(step)

    def keep_evidence(self) -> None:
        evidence.keep_pod(self._api, self.pod, self.step.run.node_dir(self.step.node))

    def control(self, command: str, request: object) -> str:
        if not self.pod.seen:
            self.pod.look()
        line = json.dumps(request)
        return self._api.execute(self.pod.name, self.pod.container, [*self._command, command], line)

    def submit(self, message: object) -> None:
        try:
            self.control("submit", message)
        except ApiError as error:
            raise NixlopsError(self.pod.why_ended() or str(error)) from error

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

    def catch_up(self, until: str) -> str:
        """Take all records that there are, and return the worker's state. Raises if it is gone."""
        if cause := self.pod.why_ended():
            lost = "" if self._read_log(until) else ", and the kubelet has dropped part of its log"
            if not self.records.has(until):
                raise NixlopsError(cause + lost)
            return "gone"
        return self.records.drain(self.control)

    def follow(self, until: str, deadline: float) -> None:
        answered = time.monotonic()
        while not self.records.has(until):
            try:
                state = "running"
                if self.pod.seen:
                    tail = _RESUME_LINES if self.records.count else None
                    self._read_log(until, follow="true", tailLines=tail)
                if not self.records.has(until):
                    state = self.catch_up(until)
                answered = time.monotonic()
            except ApiError as error:
                if time.monotonic() > answered + OUTAGE_SECONDS:
                    raise NixlopsError(f"lost contact with its pod: {error}") from error
                time.sleep(0.5)
            if not self.records.has(until):
                # The status of a pod follows its process by a second, and says more.
                self.records.check_alive("running" if state == "gone" else state, deadline)
