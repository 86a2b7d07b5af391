"""Keep what the cluster knows of a run's pods. What is gone by now leaves earlier copies alone."""

import contextlib
from pathlib import Path

from ..store.files import write_json, write_text
from .api import Api
from .patience import ApiError
from .pods import Pod, event_time


def keep_pod(api: Api, pod: Pod, folder: Path) -> None:
    """Its status and log. Its spec stays out, since an overlay may hold secrets."""
    with contextlib.suppress(ApiError):
        pod.look()
    if not pod.seen:
        return
    place = {"name": pod.name, "node": pod.seen["spec"].get("nodeName")}
    write_json(folder / "pod.json", {**place, "status": pod.seen["status"]})
    with contextlib.suppress(ApiError):
        if log := "".join(api.log(pod.name, pod.container)):
            write_text(folder / "pod.log", log)


def keep_events(api: Api, owners: tuple[str, ...], path: Path) -> None:
    """Those of the owners and of their pods, whose names begin with the owner's."""
    with contextlib.suppress(ApiError):
        events = [
            {
                "first": event.get("firstTimestamp") or event_time(event),
                "last": event_time(event),
                "object": event["involvedObject"]["name"],
                **{name: event.get(name) for name in ("type", "reason", "message", "count")},
            }
            for event in sorted(api.items(api.path("Event")), key=event_time)
            if event["involvedObject"].get("name", "").startswith(owners)
        ]
        if events:
            write_json(path, events)
