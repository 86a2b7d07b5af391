"""The `nixlops_fake_gpu_*` variables, checked by the readers that the image itself uses."""

import json
from collections.abc import Mapping
from typing import Any

from ....module_utils.errors import NixlopsError
from ...images.fake_gpu import config, workloads
from ...images.fake_gpu.documents import Field, Refused, parse
from ...settings import values
from ...settings.groups import Variables
from ...settings.text_files import read_text

_MAX_CONFIG_BYTES = 900_000  # of a ConfigMap's 1 MiB
_MAX_WORKLOAD_BYTES = 30_000  # of the exporter's 32 KiB


def _document(name: str, written: Any) -> Field:
    """Given in place, or as the path of a JSON file."""
    value = values.structure(name, written)
    if not isinstance(value, str):
        return Field(name, value)
    if not value.strip():
        return Field(name, None)
    try:
        return parse(name, read_text(value.strip()))
    except NixlopsError as error:
        raise NixlopsError(f"{name} {value}: {error}") from error


def _workload(name: str, written: Any) -> Field:
    if isinstance(written, int):
        # YAML reads an unquoted 50:5:30 as a number in base 60.
        raise NixlopsError(f"{name} is a number; put load:fluctuation:seconds in quotes")
    if isinstance(written, str) and ":" in written and written.strip()[:1].isdigit():
        return Field(name, workloads.from_activities(name, written))
    return _document(name, written)


class FakeGpuOptions:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.state = values.choice(*variables.raw("fake_gpu_state"), ["present", "absent"])
        self.namespace = values.namespace(*variables.raw("fake_gpu_namespace"))
        if self.state == "absent":
            return
        self.resource = values.resource(*variables.raw("gpu_resource"))
        self.pods = values.count(*variables.raw("fake_gpu_workload_pods"), 1, 10_000)
        try:
            fields = self._fields()
            self.config = config.read(fields)
            self.workload = self._job_workload()
        except Refused as error:
            raise NixlopsError(str(error)) from error
        self.config_text = json.dumps({name: f.value for name, f in fields.items()}, default=str)
        if len(self.config_text) > _MAX_CONFIG_BYTES:
            raise NixlopsError("the fake GPUs' files are too large for a ConfigMap")

    def _mapping(self, variable: str) -> tuple[str, Mapping[str, Any]]:
        name, written = self._variables.raw(f"fake_gpu_{variable}")
        return name, values.mapping(name, written)

    def _fields(self) -> dict[str, Field]:
        raw = self._variables.raw
        fields = {name: Field(*raw(f"fake_gpu_{name}")) for name in ("count", "shares")}
        for name in ("device_type", "device_list", "identity"):
            fields[name] = _document(*raw(f"fake_gpu_{name}"))
        name, given = self._mapping("unhealthy")
        marked = {node: values.words(f"{name}.{node}", words) for node, words in given.items()}
        fields["unhealthy"] = Field(name, marked)
        name, given = self._mapping("base_loads")
        loads = {part: _workload(f"{name}.{part}", load).value for part, load in given.items()}
        return fields | {"base_loads": Field(name, loads)}

    def _job_workload(self) -> str | None:
        document = _workload(*self._variables.raw("fake_gpu_workload"))
        if document.value is None:
            return None
        if workloads.read(document, self.config.catalog.devices).devices:
            document.refuse("has Devices, but each pod of the Job loads the one it is allocated")
        text = json.dumps(document.value, default=str)
        if len(text) > _MAX_WORKLOAD_BYTES:
            document.refuse(f"is longer than {_MAX_WORKLOAD_BYTES} bytes")
        return text

    def offered(self, node: str) -> tuple[int, int]:
        """The node's capacity, and how much of it is allocatable."""
        count, shares = len(self.config.catalog.devices), self.config.shares
        return count * shares, (count - len(self.config.unhealthy.get(node, ()))) * shares
