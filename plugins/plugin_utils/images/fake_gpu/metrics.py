"""The devices' metrics, from the workloads that run at the time of a scrape."""

import random
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.registry import Collector

from .config import Config, ConfigFile
from .workloads import Workload

_MIB = 1 << 20


class Running(NamedTuple):
    workload: Workload
    since: float


class Metrics(Collector):
    def __init__(
        self, file: ConfigFile, node: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._file = file
        self._node = node
        self._clock = clock
        self._since = clock()
        self._chance = random.Random()
        self.running: dict[object, Running] = {}

    def start(self, key: object, workload: Workload) -> None:
        self.running[key] = Running(workload, self._clock())

    def _loads(self, config: Config) -> dict[str, float]:
        """Drawn once for each device, so that all its metrics agree."""
        now, sums = self._clock(), defaultdict[str, float](float)
        base = (Running(workload, self._since) for workload in config.base_loads)
        for workload, since in (*self.running.copy().values(), *base):
            for device in workload.devices:
                sums[device] += workload.load(max(now - since, 0), self._chance)
        return {device: min(max(sums[device], 0), 100) for device in config.catalog.devices}

    def _as_dcgm(self, config: Config, loads: Mapping[str, float]) -> Iterator[GaugeMetricFamily]:
        gauges: list[tuple[str, str, Callable[[float], float]]] = [
            ("GPU_UTIL", "utilisation in percent", round)
        ]
        if memory := config.catalog.memory:
            total, at = memory.high // _MIB, memory.at
            gauges += [
                ("FB_USED", "used memory in MiB", lambda load: at(load) // _MIB),
                ("FB_FREE", "free memory in MiB", lambda load: total - at(load) // _MIB),
            ]
        # DCGM's own label is modelName, which promtool rejects.
        labels = ["gpu", "UUID", "device", "model_name", "Hostname"]
        for name, about, value in gauges:
            family = GaugeMetricFamily(
                f"DCGM_FI_DEV_{name}", f"A fake GPU's {about}", labels=labels
            )
            for index, (device, load) in enumerate(loads.items()):
                own = uuid.uuid5(uuid.NAMESPACE_DNS, f"{device}.{self._node}")
                described = [str(index), f"GPU-{own}", device, config.catalog.model, self._node]
                family.add_metric(described, value(load))
            yield family

    def collect(self) -> Iterator[GaugeMetricFamily]:
        config = self._file.config
        loads = self._loads(config)
        for metric in config.catalog.metrics:
            family = GaugeMetricFamily(metric.name, f"A fake GPU's {metric.about}")
            for device, labels in config.catalog.devices.items():
                value = metric.limits.at(loads[device])
                family.add_sample(metric.name, labels | metric.labels, value)
            yield family
        yield from self._as_dcgm(config, loads)
        yield GaugeMetricFamily(
            "nixlops_fake_gpu_workloads", "Workloads that are running", len(self.running)
        )
        yield GaugeMetricFamily(
            "nixlops_fake_gpu_config_refused",
            "1 while the config file is malformed",
            self._file.is_refused,
        )
