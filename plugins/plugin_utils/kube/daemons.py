"""Say why the pods that serve nodes are not ready."""

from collections.abc import Iterator, Sequence

from .api import Api
from .checks import is_ready
from .manifests import Object
from .pods import event_time, waiting_cause
from .waiting import Outstanding


def trouble(api: Api, pod: Object) -> str | None:
    """Why a pod is not ready, unless it is merely on its way."""
    if is_ready(pod) or pod["metadata"].get("deletionTimestamp"):
        return None
    name = pod["metadata"]["name"]
    place = f"the pod {name} on {pod['spec'].get('nodeName', 'no node')}"
    for container in pod["status"].get("containerStatuses") or []:
        states = container["state"], container.get("lastState", {})
        ended = next((state["terminated"] for state in states if "terminated" in state), None)
        if ended and ended["exitCode"]:
            last_words = "".join(ended.get("message", "").strip().splitlines()[-1:])[:300]
            return f"{place} ends with exit code {ended['exitCode']}: {last_words}"
    events = api.items(api.path("Event"), fieldSelector=f"involvedObject.name={name}")
    cause = waiting_cause(pod, sorted(events, key=event_time))
    return cause and f"{place} {cause}"


def unready(
    api: Api, daemon_sets: Sequence[Object], selector: str, nodes: int
) -> Iterator[Outstanding]:
    behind = []
    for daemon in daemon_sets:
        name, status = daemon["metadata"]["name"], daemon.get("status", {})
        is_seen = status.get("observedGeneration") == daemon["metadata"]["generation"]
        ready = min(status.get("numberReady", 0), status.get("updatedNumberScheduled", 0))
        if not is_seen or ready < nodes:
            behind.append(name)
            yield Outstanding(f"{name} is ready on {ready} of {nodes} node(s)")
            if not status.get("currentNumberScheduled"):
                about = f"involvedObject.name={name},reason=FailedCreate"
                for event in api.items(api.path("Event"), fieldSelector=about)[-1:]:
                    yield Outstanding(f"{name} is not admitted: {event['message']}", True)
    for pod in api.items(api.path("Pod"), labelSelector=selector) if behind else ():
        owners = {owner["name"] for owner in pod["metadata"].get("ownerReferences", [])}
        if owners.intersection(behind) and (cause := trouble(api, pod)):
            yield Outstanding(cause, True)
