"""The `nixlops_gpu_stack*` variables."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils.contract.masking import URL_WITH_SECRET
from ...module_utils.errors import NixlopsError
from . import paths, values
from .variables import Group, variable


class Chart(NamedTuple):
    name: str  # also of the release, and by default of its namespace
    repository: str
    version: str


DEVICE_PLUGIN = Chart(
    "nvidia-device-plugin", "https://nvidia.github.io/k8s-device-plugin", "0.20.0"
)
OPERATOR = Chart("gpu-operator", "https://helm.ngc.nvidia.com/nvidia", "v26.7.0")
CHARTS = {"device-plugin": DEVICE_PLUGIN, "operator": OPERATOR}


def _chart(name: str, written: Any) -> Chart:
    word = (values.optional(name, written) or "device-plugin").replace("_", "-")
    return CHARTS[values.choice(name, word, CHARTS)]


@dataclass(frozen=True)
class GpuStack(Group):
    infix = "gpu_stack_"

    resource: str = variable(values.resource, name="gpu_resource")
    seconds: int = variable(values.duration, 10, name="start_timeout")
    chart: Chart = variable(_chart, name="gpu_stack")
    state: str = variable(values.choice, ("present", "absent"))
    own_namespace: str | None = variable(
        values.if_set(values.namespace), name="gpu_stack_namespace"
    )
    own_chart: str | None = variable(values.optional, name="gpu_stack_chart")
    repository: str | None = variable(values.optional)
    version: str | None = variable(values.optional)
    image: str = variable(values.image_name)
    chart_values: dict[str, Any] = variable(values.mapping, name="gpu_stack_values")

    def __post_init__(self) -> None:
        if self.state == "absent":
            return
        if URL_WITH_SECRET.search(f"{self.own_chart} {self.repository}"):
            raise NixlopsError("the chart's URL holds a login; give that to helm itself")
        if self.own_chart and self.repository:
            raise NixlopsError("set nixlops_gpu_stack_chart or _repository, not both")
        if self.local and not paths.exists(self.local):
            raise NixlopsError(f"nixlops_gpu_stack_chart: there is nothing at {self.local}")

    @property
    def namespace(self) -> str:
        return self.own_namespace or self.chart.name

    @property
    def local(self) -> Path | None:
        if not self.own_chart or self.own_chart.startswith(("oci://", "http://", "https://")):
            return None
        return paths.expanded(self.own_chart).absolute()

    @property
    def source(self) -> list[str]:
        """Helm's arguments that name the chart."""
        if self.own_chart:
            version = [f"--version={self.version}"] if self.version else []
            return [*version, str(self.local or self.own_chart)]
        return [
            f"--repo={self.repository or self.chart.repository}",
            f"--version={self.version or self.chart.version}",
            self.chart.name,
        ]
