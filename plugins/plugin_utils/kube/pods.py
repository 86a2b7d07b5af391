"""Watch one pod of a run, and say why it does not start or has ended."""

import contextlib
import re
from collections.abc import Callable, Iterator

from ...module_utils.contract.layout import CODE_DIR
from ...module_utils.contract.names import RUN_LABEL
from .api import Api
from .checks import NEEDS_SCC, condition
from .manifests import PART_LABEL, Object, name_of, run_name, volume_name
from .mirror import Mirror
from .patience import ApiError
from .waiting import Outstanding, await_all

# The cluster tries again by itself, and a pod of an earlier run may be about to make room.
_OBSTACLE_SECONDS = 15
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")
_NO_SANDBOX = ("FailedCreatePodSandBox", "FailedMount", "FailedAttachVolume", "NetworkNotReady")
_NO_DEVICES = "FailedPrepareDynamicResources"
# Jobs come before the ConfigMap that they own, and the kubelet tries again.
_NO_CODE_YET = re.compile(rf'(for volume "|unmounted volumes=\[){volume_name(CODE_DIR)}["\]]')
_WHY_DELETED = ("Preempted", "Evicted", "TaintManagerEviction", "Stopped")  # the last is Kueue's
_PULL_FIX = "check the image's name, and nixlops_pull_secrets or nixlops_registry_password"
_ROOM_FIX = " Other pods may hold that; wait for them, or ask for less in nixlops_pod_resources"

_CLAIM_FIX = " A node has one IMEX channel for ComputeDomains; see nixlops_nvlink"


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
        cause = scheduling.get("message", "").split(" preemption:")[0]
        fix = _ROOM_FIX if "Insufficient" in cause else _CLAIM_FIX if "all claims" in cause else ""
        return f"cannot be scheduled: {cause}{fix}"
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


class RunPods:
    """The pods of a run and their events, by the part of the run that they belong to."""

    def __init__(self, api: Api, token: str) -> None:
        self.api, self.name = api, run_name(token)
        self.pods = Mirror(
            api,
            "Pod",
            lambda pod: pod["metadata"]["labels"].get(PART_LABEL),
            labelSelector=f"{RUN_LABEL}={token}",
        )
        self.events = Mirror(api, "Event", self._part_of)

    def _part_of(self, event: Object) -> str | None:
        """A pod's name begins with that of its Job or Deployment."""
        _, ours, rest = event["involvedObject"].get("name", "").partition(f"{self.name}-")
        return rest.partition("-")[0] if ours else None

    def close(self) -> None:
        self.pods.close()
        self.events.close()
        self.api.rest()


class Pod:
    """The pod of one part of a run, whose Job or Deployment is `owner`."""

    def __init__(self, run: RunPods, part: str, container: str, name: str | None = None) -> None:
        self._run, self._part, self._name = run, part, name
        self.owner = f"{run.name}-{part}"
        self.container = container
        self.seen: Object | None = None  # as it last was

    @property
    def name(self) -> str:
        return self._name or self.owner

    def look(self) -> Object | None:
        """Always the same one: after a queue has evicted it, another may take its place."""
        pods = self._run.pods.get(self._part)
        if found := next((pod for pod in pods if self._name in (None, name_of(pod))), None):
            self.seen, self._name = found, name_of(found)
        return found

    def await_change(self, seconds: float) -> None:
        self._run.pods.await_change(self._part, seconds)

    def _events(self) -> list[Object]:
        """Also those of its owner."""
        return sorted(self._run.events.get(self._part), key=event_time)

    def has_ended(self) -> bool:
        pod = self.look()
        return not pod or bool(ending(pod, self.container))

    def why_ended(self) -> str | None:
        pod, api = self.look(), self._run.api
        cause = ending(pod, self.container) if pod else "was deleted"
        if cause == "was deleted":
            reasons = [event for event in self._events() if event["reason"] in _WHY_DELETED]
            with contextlib.suppress(ApiError):
                failure = condition(api.call("GET", api.path("Job", self.owner)), "Failed")
                reasons += [failure] if failure.get("reason") == "DeadlineExceeded" else []
            cause += "".join(f" ({_told(reason)})" for reason in reasons[-1:])
        return cause and f"its pod {self.name} {cause}"

    def _obstacle(self, pod: Object | None) -> str | None:
        events = self._events()
        if pod:
            own = [event for event in events if event["involvedObject"]["name"] == self.name]
            return waiting_cause(
                pod, [e for e in own if not _NO_CODE_YET.search(e.get("message", ""))]
            )
        for event in events:
            # Pods that are made at the same time collide on a quota, and are tried again.
            if event["reason"] == "FailedCreate" and "has been modified" not in event["message"]:
                fix = f"; {NEEDS_SCC}" if "security context constraint" in event["message"] else ""
                return f"is not admitted: {event['message']}{fix}"
        return None

    def _is_queued(self, pod: Object | None) -> bool:
        if pod:
            return bool(pod["spec"].get("schedulingGates"))
        return any(event["reason"] == "Suspended" for event in self._events())

    def await_start(self, seconds: int, has_started: Callable[[Object], bool]) -> None:
        """Return once it has started, or has ended, which `why_ended` then tells."""

        def outstanding() -> Iterator[Outstanding]:
            pod = self.look()
            if self.seen and (not pod or has_started(pod) or ending(pod, self.container)):
                return
            if obstacle := self._obstacle(pod):
                yield Outstanding(f"its pod {self.name} {obstacle}", is_stuck=True)
            else:
                state = "waits for its queue" if self._is_queued(pod) else "has not started"
                # No obstacle, since the kubelet says this until the node's IMEX daemon is up.
                unprepared = [e for e in self._events() if e["reason"] == _NO_DEVICES]
                state += "".join(f" ({_told(event)})" for event in unprepared[-1:])
                yield Outstanding(f"its pod {self.name} {state}; see nixlops_start_timeout")

        await_all(outstanding, seconds, None, _OBSTACLE_SECONDS, self.await_change)


def is_running(pod: Object) -> bool:
    return bool(pod["status"].get("phase") == "Running")
