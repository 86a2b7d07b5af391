"""Watch one pod of a run, and say why it does not start or has ended."""

import contextlib
import time
from collections.abc import Callable

from ...module_utils.contract.names import RUN_LABEL
from ...module_utils.errors import NixlopsError
from .api import Api, ApiError
from .checks import condition
from .manifests import PART_LABEL, Object

# The cluster tries again by itself, and a pod of an earlier run may be about to make room.
_OBSTACLE_SECONDS = 15
_RETRY_SECONDS = 5  # an obstacle that is back within this time has not been gone
OUTAGE_SECONDS = 90
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")
_NO_SANDBOX = ("FailedCreatePodSandBox", "FailedMount", "FailedAttachVolume", "NetworkNotReady")
_WHY_DELETED = ("Preempted", "Evicted", "TaintManagerEviction")
_PULL_FIX = "check the image's name, and nixlops_pull_secrets or nixlops_registry_password"


def _states(pod: Object, state: str, kind: str = "containerStatuses") -> list[Object]:
    containers = pod["status"].get(kind) or []
    return [{**c["state"][state], "name": c["name"]} for c in containers if state in c["state"]]


def _told(entry: Object) -> str:
    return ": ".join(
        filter(None, (entry.get("reason"), " ".join(entry.get("message", "").split())))
    )


def event_time(event: Object) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or "")


def waiting_cause(pod: Object, events: list[Object]) -> str | None:
    """What keeps a pod from starting, unless it is merely on its way."""
    if events and events[-1]["reason"] == "Pulling":  # the status keeps an earlier attempt's error
        return None
    scheduling = condition(pod, "PodScheduled")
    if scheduling.get("reason") == "Unschedulable":
        return f"cannot be scheduled: {scheduling.get('message', '').split(' preemption:')[0]}"
    for state in _states(pod, "waiting", "initContainerStatuses") + _states(pod, "waiting"):
        if state.get("reason") in ("ErrImagePull", "ImagePullBackOff", "InvalidImageName"):
            # While the kubelet backs off, only the events still have the registry's answer.
            pulls = [event for event in events if event["message"].startswith("Failed to pull")]
            # The API server may deny a kubelet the pull secret of a pod that is very new.
            lacked_login = any(e["reason"] == "FailedToRetrieveImagePullSecret" for e in events)
            if lacked_login and sum(event.get("count") or 1 for event in pulls) == 1:
                return None
            answer = pulls[-1]["message"] if pulls else _told(state)
            return f"cannot pull its image: {answer}; {_PULL_FIX}"
        if state.get("reason") not in _ON_ITS_WAY:
            return f"cannot start: {_told(state)}"
    failures = [event for event in events if event["reason"] in _NO_SANDBOX]
    if failures and not any(event["reason"] in ("Pulling", "Pulled") for event in events):
        return f"cannot start: {_told(failures[-1])}"
    return None


def ending(pod: Object, container: str) -> str | None:
    if pod["metadata"].get("deletionTimestamp"):
        disruption = _told(condition(pod, "DisruptionTarget"))
        return f"was deleted ({disruption})" if disruption else "was deleted"
    if pod["status"].get("reason"):
        return f"was stopped: {_told(pod['status'])}"
    for state in _states(pod, "terminated"):
        if state["name"] == container:
            if state.get("reason") == "OOMKilled":
                return "ran out of memory (OOMKilled); raise memory in nixlops_pod_resources"
            lines = state.get("message", "").strip().splitlines()
            last_words = "".join(f": {x[:300]}" for x in lines[-1:] if not x.endswith("}"))
            return f"ended with exit code {state['exitCode']}{last_words}"
    return "has failed" if pod["status"].get("phase") == "Failed" else None


class Pod:
    """The pod of one part of a run, whose Job or Deployment is `owner`."""

    def __init__(self, api: Api, token: str, part: str, owner: str, container: str) -> None:
        self._api = api
        self._selector = f"{RUN_LABEL}={token},{PART_LABEL}={part}"
        self.owner = owner
        self.container = container
        self.seen: Object | None = None  # as it last was

    @property
    def name(self) -> str:
        return str(self.seen["metadata"]["name"]) if self.seen else self.owner

    def look(self) -> Object | None:
        found = self._api.items(self._api.path("Pod"), labelSelector=self._selector)
        self.seen = found[0] if found else self.seen
        return found[0] if found else None

    def _events(self, selector: str) -> list[Object]:
        events = self._api.items(self._api.path("Event"), fieldSelector=selector)
        return sorted(events, key=event_time)

    def why_ended(self) -> str | None:
        pod = self.look()
        cause = ending(pod, self.container) if pod else "was deleted"
        if cause == "was deleted":
            reasons = [
                e
                for e in self._events(f"involvedObject.name={self.name}")
                if e["reason"] in _WHY_DELETED
            ]
            with contextlib.suppress(ApiError):
                failure = condition(
                    self._api.call("GET", self._api.path("Job", self.owner)), "Failed"
                )
                reasons += [failure] if failure.get("reason") == "DeadlineExceeded" else []
            cause += "".join(f" ({_told(reason)})" for reason in reasons[-1:])
        return cause and f"its pod {self.name} {cause}"

    def _obstacle(self, pod: Object | None) -> str | None:
        if pod:
            return waiting_cause(pod, self._events(f"involvedObject.name={self.name}"))
        for event in self._events("reason=FailedCreate"):
            if f"{event['involvedObject']['name']}-".startswith(f"{self.owner}-"):
                return f"is not admitted: {event['message']}"
        return None

    def await_start(self, seconds: int, has_started: Callable[[Object], bool]) -> None:
        """Return once it has started, or has ended, which `why_ended` then tells."""
        began = answered = unhindered = time.monotonic()
        hindered = began - _RETRY_SECONDS
        while True:
            now = time.monotonic()
            try:
                pod = self.look()
                if self.seen and (not pod or has_started(pod) or ending(pod, self.container)):
                    return
                obstacle, answered = self._obstacle(pod), now
            except ApiError:
                if now > answered + OUTAGE_SECONDS:
                    raise
                obstacle = None
            if obstacle:
                hindered = now
            elif now >= hindered + _RETRY_SECONDS:
                unhindered = now
            if (obstacle and now > unhindered + _OBSTACLE_SECONDS) or now > began + seconds:
                late = f"has not started within {seconds} s (nixlops_start_timeout)"
                raise NixlopsError(f"its pod {self.name} {obstacle or late}")
            time.sleep(min(0.2 + (now - began) / 20, 2))


def is_running(pod: Object) -> bool:
    return bool(pod["status"].get("phase") == "Running")
