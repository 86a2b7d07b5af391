"""The `nixlops_fake_gpu_*` variables, checked by the readers that the image itself uses."""

import json
from dataclasses import dataclass
from typing import Any

from ....module_utils.errors import NixlopsError, about
from ...images.fake_gpu import config, workloads
from ...images.fake_gpu.documents import Field, Refused, parse
from ...settings import values
from ...settings.text_files import read_text
from ...settings.variables import Group, Variables, variable

_MAX_CONFIG_BYTES = 900_000  # of a ConfigMap's 1 MiB
_MAX_WORKLOAD_BYTES = 30_000  # of the exporter's 32 KiB


def _document(name: str, written: Any) -> Field:
    """Given in place, or as the path of a JSON file."""
    value = values.structure(name, written)
    if not isinstance(value, str):
        return Field(name, value)
    if not value.strip():
        return Field(name, None)
    with about(f"{name} {value}"):
        return parse(name, read_text(value.strip()))


def _workload(name: str, written: Any) -> Field:
    if isinstance(written, int):
        # YAML reads an unquoted 50:5:30 as a number in base 60.
        raise NixlopsError(f"{name} is a number; put load:fluctuation:seconds in quotes")
    if isinstance(written, str) and ":" in written and written.strip()[:1].isdigit():
        return Field(name, workloads.from_activities(name, written))
    return _document(name, written)


def _fields(variables: Variables) -> dict[str, Field]:
    def raw(name: str) -> tuple[str, Any]:
        return variables.raw(f"fake_gpu_{name}")

    fields = {name: Field(*raw(name)) for name in ("count", "shares")}
    fields |= {name: _document(*raw(name)) for name in ("device_type", "device_list", "identity")}
    name, given = raw("unhealthy")[0], values.mapping(*raw("unhealthy"))
    marked = {node: values.words(f"{name}.{node}", words) for node, words in given.items()}
    fields["unhealthy"] = Field(name, marked)
    name, given = raw("base_loads")[0], values.mapping(*raw("base_loads"))
    loads = {part: _workload(f"{name}.{part}", load).value for part, load in given.items()}
    return fields | {"base_loads": Field(name, loads)}


def _job_workload(document: Field, parsed: config.Config) -> str | None:
    if document.value is None:
        return None
    if workloads.read(document, parsed.catalog.devices).devices:
        document.refuse("has Devices, but each pod of the Job loads the one it is allocated")
    text = json.dumps(document.value, default=str)
    if len(text) > _MAX_WORKLOAD_BYTES:
        document.refuse(f"is longer than {_MAX_WORKLOAD_BYTES} bytes")
    return text


@dataclass(frozen=True)
class Place(Group):
    infix = "fake_gpu_"

    state: str = variable(values.choice, ("present", "absent"))
    namespace: str = variable(values.namespace)


@dataclass(frozen=True, kw_only=True)
class FakeGpus(Place):
    config: config.Config
    config_text: str
    workload: str | None
    resource: str = variable(values.resource, name="gpu_resource")
    pods: int = variable(values.count, 1, 10_000, name="fake_gpu_workload_pods")

    @classmethod
    def checked(cls, variables: Variables) -> "FakeGpus":
        try:
            fields = _fields(variables)
            parsed = config.read(fields)
            workload = _job_workload(_workload(*variables.raw("fake_gpu_workload")), parsed)
        except Refused as error:
            raise NixlopsError(str(error)) from error
        text = json.dumps({name: field.value for name, field in fields.items()}, default=str)
        if len(text) > _MAX_CONFIG_BYTES:
            raise NixlopsError("the fake GPUs' files are too large for a ConfigMap")
        return cls.read(variables, config=parsed, config_text=text, workload=workload)

    def offered(self, node: str) -> tuple[int, int]:
        """The node's capacity, and how much of it is allocatable."""
        count, shares = len(self.config.catalog.devices), self.config.shares
        return count * shares, (count - len(self.config.unhealthy.get(node, ()))) * shares
