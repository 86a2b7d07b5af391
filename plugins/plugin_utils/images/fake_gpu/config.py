"""The settings that plugin and exporter share. Both follow the file as it changes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from . import catalog, workloads
from .documents import Field, Refused, parse
from .workloads import Workload

FIELDS = ("count", "shares", "unhealthy", "device_type", "device_list", "identity", "base_loads")
_BASE_LOADS = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}


@dataclass(frozen=True)
class Config:
    catalog: catalog.Catalog
    shares: int  # how many pods each device takes
    unhealthy: dict[str, set[str]]  # by node
    base_loads: list[Workload]


def _marked(field: Field, files: list[str]) -> set[str]:
    by_word = {**{str(n): {file} for n, file in enumerate(files)}, "all": set(files)}
    by_word |= {file: {file} for file in files}
    for item in field.items():
        if item.text() not in by_word:
            item.refuse(f"is {item.text()!r}; use all, 0 to {len(files) - 1}, or a file name")
    return {file for item in field.items() for file in by_word[item.text()]}


def read(fields: Mapping[str, Field]) -> Config:
    count = fields["count"].whole(1, 256)
    found = catalog.read(fields["device_type"], fields["device_list"], fields["identity"], count)
    files = list(found.devices)
    base = zip(fields["base_loads"].fields(*_BASE_LOADS), _BASE_LOADS.values(), strict=True)
    return Config(
        found,
        fields["shares"].whole(1, 256, absent=1),
        {node: _marked(field, files) for node, field in fields["unhealthy"].entries().items()},
        [
            replace(workloads.read(field, files), devices=tuple(files[part]))
            for field, part in base
            if field.value is not None
        ],
    )


class ConfigFile:
    """A change that is refused leaves the last good settings in effect."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = path.read_bytes()
        self.config = self._read()
        self.is_refused = False

    def _read(self) -> Config:
        return read(dict(zip(FIELDS, parse("config", self._content).fields(*FIELDS), strict=True)))

    def refresh(self) -> None:
        try:
            content = self._path.read_bytes()
        except OSError:  # the kubelet is swapping it
            return
        if content != self._content:
            self._content = content
            try:
                self.config, self.is_refused = self._read(), False
                logging.info("the new config is in effect")
            except Refused as error:
                self.is_refused = True
                logging.error("refused, so the last config stays: %s", error)
