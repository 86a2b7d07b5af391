"""Wait for pods that serve nodes, and say early why they will not."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ...module_utils.errors import NixlopsError
from ..model.text import listed, printable
from .api import Api, ApiError
from .checks import is_ready
from .manifests import Object
from .pods import OUTAGE_SECONDS, event_time, waiting_cause

_OBSTACLE_SECONDS = 30
_QUIET_SECONDS = 60


class Outstanding(NamedTuple):
    what: str
    is_stuck: bool = False  # waiting is unlikely to help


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


def await_all(
    look: Callable[[], Iterable[Outstanding]], seconds: int, say: Callable[[str], None]
) -> None:
    began = answered = unhindered = said = time.monotonic()
    while True:
        now = time.monotonic()
        try:
            outstanding, answered = list(look()), now
        except ApiError as error:
            if 400 <= error.status < 500 or now > answered + OUTAGE_SECONDS:
                raise
            outstanding = [Outstanding(str(error))]
        if not outstanding:
            return
        stuck = [item.what for item in outstanding if item.is_stuck]
        unhindered = unhindered if stuck else now
        if now > unhindered + _OBSTACLE_SECONDS:
            raise NixlopsError(listed(stuck, 3))
        waiting = printable(listed((item.what for item in outstanding), 5))
        if now > began + seconds:
            raise NixlopsError(f"not done within {seconds} s: {waiting}")
        if now > said + _QUIET_SECONDS:
            say(f"nixlops: still waiting: {waiting}")
            said = now
        time.sleep(min(0.5 + (now - began) / 20, 5))
