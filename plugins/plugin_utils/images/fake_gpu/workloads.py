"""A workload, in fakedev-exporter's form. Its load follows from the time, and from nothing else."""

import math
import random
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from .documents import Field, Refused

_DAY = 24 * 3600
_MAX_STEPS = 200


class Activity(NamedTuple):
    load: float  # in percent, as is the fluctuation
    fluctuation: float
    seconds: float


@dataclass(frozen=True)
class Workload:
    name: str
    repeat: int  # 0 for ever
    profile: tuple[Activity, ...]
    devices: tuple[str, ...]

    @property
    def _period(self) -> float:
        return sum(activity.seconds for activity in self.profile)

    @property
    def seconds(self) -> float:
        return self._period * self.repeat or math.inf

    def load(self, elapsed: float, chance: random.Random) -> float:
        if elapsed >= self.seconds:
            return 0
        into = elapsed % self._period
        for activity in self.profile:
            if into < activity.seconds:
                break
            into -= activity.seconds
        return activity.load + activity.fluctuation * chance.uniform(-0.5, 0.5)


def _activity(step: Field) -> Activity:
    load, fluctuation, seconds = step.fields("Load", "Fluctuation", "Seconds")
    percent = load.number(0, 100, absent=0)
    return Activity(
        percent,
        fluctuation.number(0, min(percent, 100 - percent), absent=0),
        seconds.number(0, 365 * _DAY, absent=0) or _DAY,
    )


def read(document: Field, known_devices: Collection[str]) -> Workload:
    name, repeat, profile, devices, _ = document.fields(
        "Name", "Repeat", "Profile", "Devices", "Limits"
    )
    if not name.text().strip():
        name.refuse("is empty")
    if not 0 < len(profile.items()) <= _MAX_STEPS:
        profile.refuse(f"must have 1 to {_MAX_STEPS} steps")
    for device in devices.items():
        if device.text() not in known_devices:
            device.refuse(f"is {device.text()!r}, which is no device of this node")
    return Workload(
        name.text(),
        repeat.whole(0, 10**6, absent=0),
        tuple(map(_activity, profile.items())),
        tuple(dict.fromkeys(device.text() for device in devices.items())),
    )


def from_activities(name: str, text: str) -> dict[str, Any]:
    """The document for `load:fluctuation:seconds[,...]`, run once."""
    steps = [[part.strip() for part in step.split(":")] for step in text.split(",")]
    if any(len(step) != 3 for step in steps):
        raise Refused(f"{name} is {text[:60]!r}; use load:fluctuation:seconds, as in 60:10:30")
    profile = [dict(zip(("Load", "Fluctuation", "Seconds"), step, strict=True)) for step in steps]
    return {"Name": "activity", "Repeat": 1, "Profile": profile}
