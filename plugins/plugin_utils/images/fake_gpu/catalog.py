"""A node's fake devices and their metrics, from fakedev-exporter's three kinds of file."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from .documents import Field

OWN_PREFIXES = ("DCGM_FI_DEV_", "nixlops_", "process_")  # of the metrics that are always served
_METRIC_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_DEVICE_NAME = re.compile(r"[\w.-]{1,48}", re.ASCII)
_UNITS = {"frequency": "mhz", "memory": "used_bytes", "power": "watts", "temperature": "celsius"}
_DEVICE_TYPE = {
    "DeviceLabels": {"name": "Fake GPU"},
    "MetricLimits": {
        "frequency": {"Min": 200, "Max": 2000},
        "memory": {"Min": 0, "Max": 16 << 30},
        "power": {"Min": 20, "Max": 300},
        "temperature": {"Min": 30, "Max": 85},
    },
}
_IDENTITY = {
    "DeviceLabelMap": {"file": "dev_file", "addr": "pci_bdf", "name": "model_name"},
    "MetricMap": {metric: f"fake_gpu_{metric}_{unit}" for metric, unit in _UNITS.items()},
}


class Range(NamedTuple):
    low: float
    high: float

    def at(self, percent: float) -> float:
        return self.low + (self.high - self.low) * percent / 100


class Metric(NamedTuple):
    name: str
    about: str
    limits: Range
    labels: dict[str, str]


@dataclass(frozen=True)
class Catalog:
    model: str
    devices: dict[str, dict[str, str]]  # each one's labels, by its file name
    metrics: list[Metric]
    memory: Range | None


def _labels(field: Field) -> dict[str, str]:
    return {name: value.text() for name, value in field.entries().items()}


def _range(field: Field) -> Range:
    low, high = field.fields("Min", "Max")
    lowest = low.number(-1e18, 1e18, absent=0)
    return Range(lowest, high.number(lowest, 1e18))


def _renaming(field: Field, valid: re.Pattern[str]) -> dict[str, str]:
    """What is not named is not served, and an empty name keeps the old one."""
    names: dict[str, str] = {}
    for old, entry in field.entries().items():
        new = entry.text() or old
        if not valid.fullmatch(new) or new.startswith(OWN_PREFIXES):
            entry.refuse(f"is {new!r}, which Prometheus cannot take here")
        if new in names.values():
            entry.refuse(f"is {new!r}, and so is another")
        names[old] = new
    return names


def _devices(device_list: Field, count: int) -> dict[str, dict[str, str]]:
    if device_list.value is None:
        slots = (f"0000:{0x10 + n // 32:02x}:{n % 32:02x}.0" for n in range(count))
        return {f"card{n}": {"file": f"card{n}", "addr": slot} for n, slot in enumerate(slots)}
    [listed] = device_list.fields("DeviceLabels")
    if len(listed.items()) < count:
        listed.refuse(f"has {len(listed.items())} device(s), and {count} are wanted")
    devices = {}
    for item in listed.items()[:count]:
        file = item.entries().get("file") or Field(f"{item.path}.file", None)
        if not _DEVICE_NAME.fullmatch(file.text()) or file.text() in devices:
            file.refuse(f"is {file.text()!r}; use a name of its own, such as card0")
        devices[file.text()] = _labels(item)
    return devices


def _or_default(field: Field, default: object) -> Field:
    return Field(field.path, default) if field.value is None else field


def read(device_type: Field, device_list: Field, identity: Field, count: int) -> Catalog:
    shared, limits = _or_default(device_type, _DEVICE_TYPE).fields("DeviceLabels", "MetricLimits")
    label_map, metric_map, metric_labels = _or_default(identity, _IDENTITY).fields(
        "DeviceLabelMap", "MetricMap", "MetricLabels"
    )
    ranges = {metric: _range(field) for metric, field in limits.entries().items()}
    label_names = _renaming(label_map, _LABEL_NAME)
    metric_names = _renaming(metric_map, _METRIC_NAME)
    fixed = metric_labels.entries()
    for metric, field in fixed.items():
        if metric not in metric_names:
            field.refuse("is not in MetricMap")
        for name, label in field.entries().items():
            if not _LABEL_NAME.fullmatch(name) or name in label_names.values():
                label.refuse("is no label name, or one that DeviceLabelMap has")
    devices = {
        file: {label_names[k]: v for k, v in (_labels(shared) | own).items() if k in label_names}
        for file, own in _devices(device_list, count).items()
    }
    if len({frozenset(labels.items()) for labels in devices.values()}) < count:
        label_map.refuse("keeps no label that tells the devices apart")
    metrics = [
        Metric(name, metric, ranges[metric], _labels(fixed[metric]) if metric in fixed else {})
        for metric, name in metric_names.items()
        if metric in ranges
    ]
    if not metrics:
        metric_map.refuse(f"names none of the metrics in {limits.path}")
    return Catalog(_labels(shared).get("name", "Fake GPU"), devices, metrics, ranges.get("memory"))
